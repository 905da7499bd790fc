//go:build ucx && cgo && linux

package ucx

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

func TestABurstIsSplitOnlyWhereSendsAreCheap(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		p := newPair(t)
		p.say(p.a, p.b, "first")
		p.until(func() bool { return p.a.requests.Len() == 0 })
		c, want := p.conn(p.a, p.b), []string{"first"}
		before := c.sent
		for i := range 100 {
			want = append(want, fmt.Sprintf("%40d", i))
			copy(c.Reserve(40), want[i+1])
			c.Commit(testTag)
		}
		assert.Equal(t, os.Getenv("UCX_TLS") == "sm,self", c.sent > before)
		p.a.Push()
		p.until(func() bool { return len(p.b.got) == len(want) })
		assert.Equal(t, want, p.b.got)
	})
}

func TestABurstIsNotLeftForUCXToFragment(t *testing.T) {
	t.Setenv("UCX_TLS", "sm,self")
	p := newPair(t)
	p.say(p.a, p.b, "first")
	p.until(p.a.idle)
	c := p.conn(p.a, p.b)
	before := c.sent
	for range 7 {
		c.Reserve(p.a.fragmentSize / 4)
		c.Commit(testTag)
	}
	assert.Equal(t, before+2, c.sent, "three messages fit into a fragment")
}

func TestAMessageAllocatesNothing(t *testing.T) {
	if raw.RaceEnabled {
		t.Skip("the race detector allocates")
	}
	eachTLS(t, func(t *testing.T) {
		p := newPair(t)
		p.say(p.a, p.b, "first")
		c, arrived := p.conn(p.a, p.b), false
		p.b.cfg.Router.Handle(testTag, func(btl.PeerID, []byte) error {
			arrived = true
			return nil
		})
		for _, size := range []int{1, 36, 1 << 10, maxMessage} {
			allocations := testing.AllocsPerRun(100, func() {
				c.Reserve(size)
				c.Commit(testTag)
				p.a.Push()
				for arrived = false; !arrived; {
					p.a.Poll()
					p.b.Poll()
				}
			})
			assert.Zero(t, allocations, "%d bytes", size)
		}
	})
}
