package relay

import "github.com/gorun-hpc/mpi/internal/bml/stage"

// A User is embedded by a module that stages data with its process's pools. It adds nothing to the module's exported API.
type User struct{ pools *stage.Pools }

func (u *User) user() *User { return u }

// A Module embeds a User.
type Module interface{ user() *User }

// Attach gives a module its pools.
func Attach(m Module, pools *stage.Pools) { m.user().pools = pools }

// PoolOf returns a module's pool for the device that holds buf. It is nil for host memory, and before Attach.
func PoolOf(m Module, buf []byte) (pool *stage.Pool) {
	if pools := m.user().pools; pools != nil {
		pool, _ = pools.For(buf)
	}
	return pool
}
