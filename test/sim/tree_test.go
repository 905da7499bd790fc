package sim

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/pml"
)

const derivedID rank.CommID = pml.Closable + 1<<20

// forget has a rank close so many failed contexts that it keeps no record of earlier ones.
func (c *crowd) forget(id int) {
	c.locked(id, func() {
		for i := range uint64(300) {
			context := c.rank(id).Messages.Context(pml.Closable + 1<<30 + i)
			context.SetMembers([]btl.PeerID{btl.PeerID(id)}, 0)
			context.Revoke(0, mpi.ErrClosed)
			context.Close()
		}
	})
}

// dying returns a function for crowd.run that kills some ranks at each of a few random steps.
func (c *crowd) dying(steps int) func() {
	var at []int
	for range c.random.IntN(6) {
		at = append(at, c.random.IntN(steps))
	}
	step := -1
	return func() {
		if step++; slices.Contains(at, step) {
			for _, victim := range c.victims() {
				c.kill(victim)
			}
		}
	}
}

// An attempt is one rank's call of Shrink.
type attempt struct {
	// heard has the deaths that the rank knew of before.
	heard    []int
	returned bool
	result   *mpi.Comm
	err      error
}

// Every rank shrinks twice. In between and afterwards it may close the old communicator, forget it, and at last finish.
// In some jobs, a rank closes the communicator in place of shrinking it, or during that.
func TestAgreement(t *testing.T) {
	shrunk, failed := 0, 0
	eachCrowd(t, func(t *testing.T, random *rand.Rand) {
		size := 2 + random.IntN(pick(random, 4, 8, 20))
		c := newCrowd(t, random, size, pick(random, "0", "16K", "1M"))
		comms, _ := c.derive()
		quitter, forgetful := pick(random, nobody, nobody, nobody, random.IntN(size)), random.IntN(3) == 0
		attempts := [2][]*attempt{make([]*attempt, size), make([]*attempt, size)}
		var onReturn []func() bool
		var shrink func(round, id int, comm *mpi.Comm)
		shrink = func(round, id int, comm *mpi.Comm) {
			a := &attempt{heard: slices.Clone(c.heard[id])}
			attempts[round][id] = a
			go func() {
				a.result, a.err = comm.Shrink(ctx)
				a.returned = true
			}()
			onReturn = append(onReturn, func() bool {
				if !a.returned {
					return false
				}
				if random.IntN(2) == 0 || a.err != nil {
					_ = comm.Close(ctx) // the quitter has
				}
				if forgetful {
					c.forget(id)
				}
				if round == 0 && a.err == nil {
					c.later(func() { shrink(1, id, a.result) })
				} else if random.IntN(2) == 0 {
					go c.worlds[id].Close(ctx)
				}
				synctest.Wait()
				return true
			})
		}
		for id, comm := range comms {
			if id == quitter {
				c.later(func() { _ = comm.Close(ctx) })
			}
			c.later(func() { shrink(0, id, comm) })
		}
		die := c.dying(pick(random, 10, 25) * size)
		c.run(func() {
			onReturn = slices.DeleteFunc(onReturn, func(f func() bool) bool { return f() })
			c.settle()
			die()
		})

		for _, round := range attempts {
			var agreed []btl.PeerID
			for id, a := range round {
				if a == nil || c.dead(id) && (!a.returned || a.err != nil) {
					continue
				}
				require.True(t, a.returned, "rank %d hangs:\n%s", id, c.group.Describe())
				if a.err != nil {
					require.NotEqual(t, nobody, quitter, "rank %d: %v", id, a.err)
					require.ErrorIs(t, a.err, mpi.ErrClosed)
					failed++
					continue
				}
				members := (*rank.Comm)(a.result).Members()
				if agreed == nil {
					agreed = members
				}
				require.Equal(t, agreed, members, "rank %d", id)
				require.EqualValues(t, id, members[a.result.Rank()])
				for other := range size {
					member := slices.Contains(members, btl.PeerID(other))
					require.True(t, member || c.dead(other), "rank %d lives", other)
					require.False(t, member && !c.dead(id) && slices.Contains(a.heard, other), "rank %d knew that rank %d was dead", id, other)
				}
				if len(members) < size {
					shrunk++
				}
			}
		}
	})
	t.Logf("%d calls left ranks out, and %d failed", shrunk, failed)
	if *oneSeed < 0 {
		assert.GreaterOrEqual(t, min(shrunk, 4*failed), *seeds)
	}
}

// A rank closes the communicator so late that Shrink succeeds on some others. Those shrink it again, and the rest do not.
func TestASecondShrinkDoesNotWaitForRanksWhoseFirstHasFailed(t *testing.T) {
	const size, quitter = 4, 3
	mixed := 0
	eachCrowd(t, func(t *testing.T, random *rand.Rand) {
		c := newCrowd(t, random, size, "1M")
		comms, _ := c.derive()
		var first, last [size]error
		for id, comm := range comms {
			go func() {
				if _, first[id] = comm.Shrink(ctx); first[id] == nil {
					_, last[id] = comm.Shrink(ctx)
				} else {
					last[id] = first[id]
				}
			}()
		}
		steps := 8 + random.IntN(12)
		c.run(func() {
			if steps--; steps == 0 {
				assert.NoError(t, comms[quitter].Close(ctx))
			}
		})
		for id, err := range last {
			require.ErrorIs(t, err, mpi.ErrClosed, "rank %d:\n%s", id, c.group.Describe())
		}
		if first[0] == nil && first[2] != nil {
			mixed++
			_, err := comms[2].Shrink(ctx)
			assert.EqualError(t, err, first[2].Error())
		}
	})
	if *oneSeed < 0 {
		assert.Positive(t, mixed)
	}
}

// fail fails a rank's next collective in a group.
func (c *crowd) fail(id int, group *coll.Group) {
	c.locked(id, func() {
		call := group.Begin(ctx, coll.Signature{})
		call.Fail(context.Canceled)
		assert.Error(c.t, call.End())
	})
}

// The group is the spare one, which a death does not revoke, so the news has to get round the dead. Other ranks have
// closed the communicator, have forgotten it, or make it late or never.
func TestRevocation(t *testing.T) {
	eachCrowd(t, func(t *testing.T, random *rand.Rand) {
		size := 2 + random.IntN(pick(random, 4, 8, 30))
		c := newCrowd(t, random, size, "1M")
		var members []btl.PeerID
		for _, id := range random.Perm(size) {
			members = append(members, btl.PeerID(id))
		}
		comms, failed := make([]*rank.Comm, size), make([]bool, size)
		oddsOfFailing := pick(random, 1, 3, 100)
		for id := range size {
			r := c.rank(id)
			c.locked(id, func() { r.Messages.Context(uint64(derivedID) + 2) })
			create := func() {
				c.locked(id, func() {
					comms[id] = r.NewComm(derivedID, "a communicator", members, slices.Index(members, btl.PeerID(id)))
				})
			}
			switch dice := random.IntN(6); {
			case id == size-1 || dice >= 4:
				create()
				if failed[id] = id == size-1 || random.IntN(oddsOfFailing) == 0; failed[id] {
					c.later(func() { c.fail(id, comms[id].Recovery()) })
				}
			case dice == 0:
				c.later(create)
			case dice == 1:
				c.later(func() { c.locked(id, func() { r.Unreserve(derivedID, nil) }) })
			default:
				create()
				closeIt := func() { c.locked(id, func() { comms[id].Free(); comms[id] = nil }) }
				if dice == 2 {
					c.later(closeIt)
				} else {
					closeIt()
					c.forget(id)
				}
			}
		}
		c.run(c.dying(4 * size))
		if !slices.ContainsFunc(upTo(size), func(id int) bool { return failed[id] && !c.dead(id) }) {
			return
		}
		for id, comm := range comms {
			if comm != nil && !c.dead(id) {
				c.locked(id, func() { assert.ErrorContains(t, comm.Recovery().Broken(), "context canceled", "rank %d", id) })
			}
		}
	})
}

func TestWhatARankSendsGrowsWithTheLogarithm(t *testing.T) {
	shrink := func(c *crowd) {
		for id, world := range c.worlds {
			if !c.dead(id) {
				go func() {
					_, err := world.Shrink(ctx)
					assert.NoError(c.t, err)
				}()
			}
		}
	}
	fail := func(c *crowd, ids ...int) {
		for _, id := range ids {
			c.fail(id, (*rank.Comm)(c.worlds[id]).Group())
		}
	}
	for _, scenario := range []struct {
		name string
		// perLevel is the most messages for each level of the tree.
		perLevel int
		start    func(c *crowd)
	}{
		{"Shrink", 5, shrink},
		{"Shrink without the first quarter", 5, func(c *crowd) {
			for victim := range len(c.worlds) / 4 {
				c.net.modules[victim].dead = true
				for id := len(c.worlds) / 4; id < len(c.worlds); id++ {
					c.rank(id).RankFailed(victim, errors.New("killed"))
				}
			}
			shrink(c)
		}},
		{"one rank fails", 1, func(c *crowd) { fail(c, 5) }},
		{"all ranks fail", 2, func(c *crowd) { fail(c, upTo(len(c.worlds))...) }},
		{"one rank fails, and later the others hang up", 1, func(c *crowd) {
			fail(c, 0)
			c.run(nil)
			for id := range c.worlds[1:] {
				c.locked(0, func() { c.rank(0).Process.Lose(btl.PeerID(id+1), errors.New("it has left")) })
			}
		}},
		{"one rank fails when the others have finished", 1, func(c *crowd) {
			for _, world := range c.worlds[1:] {
				go world.Close(ctx)
			}
			synctest.Wait()
			fail(c, 0)
		}},
	} {
		for _, size := range []int{16, 128} {
			t.Run(fmt.Sprint(scenario.name, " of ", size), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					c, levels := newCrowd(t, rand.New(rand.NewPCG(0, 0)), size, "64M"), bits.Len(uint(size-1))
					scenario.start(c)
					c.run(nil)
					messages, peers := c.cost()
					t.Logf("at most %d messages, to %d peers", messages, peers)
					assert.LessOrEqual(t, messages, scenario.perLevel*levels)
					assert.LessOrEqual(t, peers, levels)
					assert.Positive(t, slices.Min(c.sent[size/4:]))
				})
			})
		}
	}
}
