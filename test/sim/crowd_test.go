package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A crowd is a job without windows, in which many ranks may die.
type crowd struct {
	t      *testing.T
	random *rand.Rand
	net    *network
	group  *boot.Group
	worlds []*mpi.Comm
	// events are the steps to come, other than deliveries. They are taken in any order.
	events []func()
	// heard[rank] lists the deaths that the launcher has told a rank of.
	heard [][]int
	// sent counts each rank's messages.
	sent []int
}

// eachCrowd runs f in a bubble for each seed.
func eachCrowd(t *testing.T, f func(t *testing.T, random *rand.Rand)) {
	for seed := range max(*seeds, *oneSeed+1) {
		if *oneSeed < 0 || seed == *oneSeed {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { f(t, rand.New(rand.NewPCG(uint64(seed), 1))) })
			})
		}
	}
}

func newCrowd(t *testing.T, random *rand.Rand, size int, buffer string) *crowd {
	c := &crowd{t: t, random: random, worlds: make([]*mpi.Comm, size), heard: make([][]int, size), sent: make([]int, size)}
	c.net = newNetwork(size, func() int { return pick(random, 1, 2, 1000) })
	secret := boot.NewSecret()
	networks.Store(secret, c.net)
	c.group = boot.InProcess(size, secret, nil)
	values := settings.Values{settings.BTL: "sim", settings.Spin: "0s", settings.DPU: "off", settings.Buffer: buffer}
	for id := range size {
		go func() {
			world, err := rank.Start(ctx, patient{c.group.Launcher(id)}, values)
			assert.NoError(t, err)
			c.worlds[id] = (*mpi.Comm)(world)
		}()
	}
	synctest.Wait()
	t.Cleanup(func() {
		networks.Delete(secret)
		for id := range size {
			c.group.Fail(id, errors.New("the simulation has ended"))
			c.rank(id).Abort(1, errors.New("the simulation has ended"))
		}
	})
	require.NotContains(t, c.worlds, (*mpi.Comm)(nil))
	return c
}

func (c *crowd) rank(id int) *rank.Rank { return (*rank.Comm)(c.worlds[id]).Owner() }
func (c *crowd) dead(id int) bool       { return c.net.modules[id].dead }
func (c *crowd) later(event func())     { c.events = append(c.events, event) }

func (c *crowd) locked(id int, f func()) {
	engine := c.rank(id).Engine
	engine.Lock()
	defer engine.Unlock()
	f()
}

// kill silences a rank. Some of what it has sent still arrives, perhaps after the news of its death.
func (c *crowd) kill(victim int) {
	m := c.net.modules[victim]
	if m.dead {
		return
	}
	m.dead = true
	for id, l := range m.out {
		l.pushed = c.random.IntN(l.pushed + 1)
		l.queue = l.queue[:l.pushed]
		if l.used && c.random.IntN(2) == 0 {
			c.later(func() { l.receiver.inbox = append(l.receiver.inbox, message{from: l.from, hangUp: true}) })
		}
		c.later(func() {
			if !c.dead(id) {
				c.rank(id).RankFailed(victim, errors.New("killed"))
				c.heard[id] = append(c.heard[id], victim)
			}
		})
	}
}

// victims returns some ranks that die together: the lowest that lives, a block, or any one.
func (c *crowd) victims() []int {
	size := len(c.worlds)
	first, count := c.random.IntN(size), pick(c.random, 1, 1, 1+c.random.IntN(size/2))
	if c.random.IntN(2) == 0 {
		first = max(0, slices.IndexFunc(c.net.modules, func(m *module) bool { return !m.dead }))
	}
	return upTo(min(first+count, size))[first:]
}

func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// run takes steps until none is left. before, if not nil, is called ahead of each.
func (c *crowd) run(before func()) {
	eventOdds := pick(c.random, 2, 5, 30)
	for idle := 0; idle < 2; {
		c.settle()
		if before != nil {
			before()
			synctest.Wait() // it may have woken a rank, which must not run beside the driver
		}
		var ready []*link
		for _, l := range c.net.links {
			if l.pushed > 0 && !l.receiver.dead {
				ready = append(ready, l)
			}
		}
		switch {
		case len(c.events) > 0 && (len(ready) == 0 || c.random.IntN(eventOdds) == 0):
			i := c.random.IntN(len(c.events))
			event := c.events[i]
			c.events = slices.Delete(c.events, i, i+1)
			event()
			idle = 0
		case len(ready) > 0:
			for range 1 + len(c.worlds)/32*len(ready) { // a large job would take too long one by one
				if l := pick(c.random, ready...); l.pushed > 0 {
					l.deliver()
					c.sent[l.from]++
				}
			}
			idle = 0
		default:
			idle++
			c.net.ticks.Add(1)
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// settle lets every rank act on what has come. None waits for a tick, as it would after a call.
func (c *crowd) settle() {
	synctest.Wait()
	for id, m := range c.net.modules {
		if !m.armed && !m.dead && !m.closed {
			c.locked(id, c.rank(id).Engine.Watch)
			synctest.Wait()
		}
		if m.rouse() {
			synctest.Wait()
		}
	}
}

// derive returns each rank's part of a communicator with the ranks in a random order.
func (c *crowd) derive() (comms []*mpi.Comm, members []btl.PeerID) {
	comms = make([]*mpi.Comm, len(c.worlds))
	order := pick(c.random, upTo(len(comms)), upTo(len(comms)), c.random.Perm(len(comms)))
	for _, id := range order {
		members = append(members, btl.PeerID(id))
	}
	for self, id := range order {
		c.locked(id, func() { comms[id] = (*mpi.Comm)(c.rank(id).NewComm(derivedID, "a communicator", members, self)) })
	}
	return comms, members
}

// cost returns the most messages that a rank has sent, and the most peers that it has sent to.
func (c *crowd) cost() (messages, peers int) {
	for _, m := range c.net.modules {
		used := 0
		for _, l := range m.out {
			if l.used {
				used++
			}
		}
		peers = max(peers, used)
	}
	return slices.Max(c.sent), peers
}
