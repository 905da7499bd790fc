package sm

import (
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A process is a neighbour whose memory the kernel will copy to and from.
type process int

const denied process = 0

func (p process) read(dst []byte, address uint64) error { return p.copy(dst, address, false) }

func (p process) copy(local []byte, address uint64, write bool) error {
	// The kernel moves at most 2 GiB a call.
	for len(local) > 0 {
		here := [1]unix.Iovec{{Base: &local[0], Len: uint64(len(local))}}
		there := [1]unix.RemoteIovec{{Base: uintptr(address), Len: len(local)}}
		var n int
		var err error
		if write {
			n, err = unix.ProcessVMWritev(int(p), here[:], there[:], 0)
		} else {
			n, err = unix.ProcessVMReadv(int(p), here[:], there[:], 0)
		}
		if errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("%w: process %d is gone", btl.ErrPeerFailed, p)
		}
		if err != nil {
			return fmt.Errorf("copy memory of process %d: %w", p, err)
		}
		local, address = local[n:], address+uint64(n)
	}
	return nil
}

// A crossRegion is memory of a neighbour that cannot be mapped. It has no atomics.
type crossRegion struct {
	pool           *pool.Pool[crossRegion]
	owner          process
	hazard         *atomic.Uint64
	base           uint64
	size           int
	stampAt, stamp uint64
	// revoked makes later copies fail without announcing themselves. Otherwise a caller that keeps trying would keep the
	// owner waiting.
	revoked bool
}

func (r *crossRegion) Close() { r.pool.Put(r) }

// copy announces itself and then reads the stamp, while the owner clears the stamp and then
// looks for announcements. So either the copy sees the revocation, or the owner waits for the copy.
func (r *crossRegion) copy(local []byte, offset int, write bool) error {
	if err := btl.CheckRange(offset, len(local), r.size); err != nil {
		return err
	}
	if r.revoked {
		return btl.ErrKeyRevoked
	}
	r.hazard.Store(r.stamp)
	defer r.hazard.Store(0)
	raw.Fence()
	var stamp uint64
	if err := r.owner.read(raw.BytesOf(&stamp), r.stampAt); err != nil {
		return err
	}
	if stamp != r.stamp {
		r.revoked = true
		return btl.ErrKeyRevoked
	}
	return r.owner.copy(local, r.base+uint64(offset), write)
}

func (r *crossRegion) Put(src []byte, offset int, done btl.Completion) {
	done.Complete(r.copy(src, offset, true))
}

func (r *crossRegion) Flush(done btl.Completion) { done.Complete(nil) }

func (r *crossRegion) Get(dst []byte, offset int, done btl.Completion) {
	done.Complete(r.copy(dst, offset, false))
}
