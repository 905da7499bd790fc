package cases

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/mpitest"
)

// smallBits makes a kernel's table small, and gives an iteration of pagerank two steps.
const smallBits = 13

func isKernel(name string) bool {
	name, _, _ = strings.Cut(name, "-")
	_, ok := kinds[name+"-alltoallv"]
	return ok
}

func TestAKernelsCheckCountsTheSteps(t *testing.T) {
	for name, k := range kinds {
		if !isKernel(name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			var caught atomic.Int32
			mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
				r := newRank(ctx, world, brief)
				w, err := k.setup(r, smallBits)
				if err == nil {
					err = r.batch(w, 3, new(tally))
				}
				if err != nil {
					return err
				}
				run := w.run
				w.run = func(steps int) error { return run(steps - 1) }
				if err = r.batch(w, 3, new(tally)); errors.Is(err, errWrong) {
					caught.Add(1)
					return nil
				}
				return err
			})
			want := 2
			if strings.HasPrefix(name, "resident") { // only the target has bins
				want = 1
			}
			assert.EqualValues(t, want, caught.Load(), "ranks that noticed")
		})
	}
}

func TestGatherChecksEarlierSteps(t *testing.T) {
	for spoil, want := range map[bool]error{false: nil, true: errWrong} {
		g := newIndexGather(new(rank), 10, nil)
		w := g.workload(func() error {
			for owner, offs := range g.offs {
				for i, off := range offs {
					g.values[owner][i] = g.element(owner, off)
				}
			}
			if spoil {
				g.values[1][0]++
				spoil = false
			}
			return nil
		})
		assert.NoError(t, w.run(2))
		assert.ErrorIs(t, w.check(2), want)
	}
}

func TestHashTableChecksKeysThatNoLookupMet(t *testing.T) {
	for lose, want := range map[bool]error{false: nil, true: errWrong} {
		slots := make([]entry, 1<<11)
		h := newHashTable(new(rank), 10)
		for n := range h.serial {
			_, key := keyOf(n)
			h.serial[n] = uint64(n)
			if !lose || n != 7 {
				insert(slots, entry{key, uint64(n)})
			}
		}
		h.fetch = func() error {
			for owner, keys := range h.keys {
				for i, key := range keys {
					h.values[owner][i] = find(slots, key).value
				}
			}
			return nil
		}
		assert.ErrorIs(t, h.check(0), want)
	}
}

// The kernel's own check uses the same encoding and table, so this test vouches for them.
func TestKmerTableAgreesWithAMap(t *testing.T) {
	c := newKmerCount(new(rank), 10)
	want, got := map[uint64]int64{}, map[uint64]int64{}
	for at := 0; at < c.partLen(); at += 50 {
		c.addOwn(c.kmersAt(at), 1)
		for i := range readKmers {
			var kmer uint64
			for _, base := range c.genome[at+i:][:kmerBases] {
				kmer = kmer*4 + uint64(base)
			}
			if c.owner(kmer) == c.me {
				want[kmer]++
			}
		}
	}
	for _, slot := range c.slots {
		if slot.count != 0 {
			got[slot.key-1] = slot.count
		}
	}
	assert.Equal(t, want, got)
	assert.InDelta(t, c.partLen()/2, len(got), 128, "a rank owns about half of the k-mers")
}
