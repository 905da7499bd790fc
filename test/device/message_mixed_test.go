package device_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/mpitest"
)

var mixtureSeed = flag.Uint64("mixture", 1, "the seed of TestAMixtureOfMessages")

// A plannedMessage is one of a list that every rank draws alike. Its tag is its place there.
type plannedMessage struct {
	from, to, size, room int
	ends                 messageEnds
	sync, cancelled      bool
}

func planMessages(random *rand.Rand, ranks, n int) (plan []plannedMessage) {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	for range n {
		p := plannedMessage{from: random.IntN(ranks), to: random.IntN(ranks), size: random.IntN(1 << (8 + random.IntN(11)))}
		p.room, p.ends, p.sync, p.cancelled = p.size, messageEnds{!oneIn(3), !oneIn(3)}, oneIn(4), oneIn(4)
		if oneIn(4) {
			p.room = random.IntN(2*p.size + 1)
		}
		plan = append(plan, p)
	}
	return plan
}

// All messages are under way at once. Each buffer is overwritten as soon as its request has ended, so that a late access
// shows in the data or to the race detector.
func TestAMixtureOfMessages(t *testing.T) {
	const ranks, count = 3, 40
	configs := slices.Concat(messageConfigs(smallestPool, "auto", "put"), messageConfigs(smallPool, "get", "pipeline"))
	for i := range configs {
		configs[i].Options = append(configs[i].Options, mpitest.Setting(settings.Buffer, "256KiB"))
	}
	plan := planMessages(rand.New(rand.NewPCG(*mixtureSeed, 0)), ranks, count)
	data, blank := pattern(1<<18+count, 1), pattern(1<<19, 2)
	eachMessenger(t, configs, ranks, func(m messenger) {
		ended, cancel := context.WithCancel(m.ctx)
		cancel()
		sent, received := make([]int32, count), make([]int32, count)
		var sends, receives sync.WaitGroup
		unwanted := make([]context.CancelFunc, count)
		for tag, p := range plan {
			if p.from == m.Rank() {
				sends.Go(func() {
					out, start, ctx := m.place(p.ends.from, data[tag:][:p.size]), mpi.Isend[byte], m.ctx
					if p.sync {
						start = mpi.Issend[byte]
					}
					if p.cancelled {
						ctx = ended
					}
					if err := mpi.WaitAll(ctx, start(m.Comm, out, p.to, tag)); !p.cancelled || !errors.Is(err, context.Canceled) {
						assert.NoError(m.t, err)
						sent[tag] = 1
					}
					assert.NoError(m.t, device.Copy(out, blank[:p.size]))
				})
			}
			if p.to == m.Rank() {
				ctx, cancel := context.WithCancel(m.ctx)
				defer cancel()
				unwanted[tag] = cancel
				receives.Go(func() {
					in, n := m.place(p.ends.to, blank[:p.room]), min(p.size, p.room)
					switch _, err := mpi.Recv(ctx, m.Comm, in, p.from, tag); {
					case errors.Is(err, context.Canceled):
						n = 0
					case p.room < p.size:
						received[tag] = 1
						assert.ErrorIs(m.t, err, mpi.ErrTruncated)
					default:
						received[tag] = 1
						assert.NoError(m.t, err)
					}
					m.holds(slices.Concat(data[tag:][:n], blank[n:p.room]), in, p)
					assert.NoError(m.t, device.Copy(in, blank[:p.room]))
				})
			}
		}
		sends.Wait()
		assert.NoError(m.t, mpi.Allreduce(m.ctx, m.Comm, sent, sent, mpi.Sum))
		for tag, cancel := range unwanted {
			if cancel != nil && sent[tag] == 0 {
				cancel()
			}
		}
		receives.Wait()
		assert.NoError(m.t, mpi.Allreduce(m.ctx, m.Comm, received, received, mpi.Sum))
		assert.Equal(m.t, sent, received)
	})
}

// Rank 1 stops with more data asked of it, and by it, than rank 0's pool holds.
func TestAStoppedPeerHoldsUpNoOtherMessages(t *testing.T) {
	const count = 3
	eachMessenger(t, messageConfigs(smallPool, "put"), 3, func(m messenger) {
		data := pattern(beyondPool, 1)
		out := m.place(true, data)
		trade := func(peer int) {
			in := m.place(true, make([]byte, len(data)))
			_, err := mpi.Sendrecv(m.ctx, m.Comm, out, peer, 1, in, peer, 1)
			assert.NoError(m.t, err)
			m.holds(data, in)
		}
		if m.Rank() == 2 {
			trade(0)
			return
		}
		peer, steps := 1-m.Rank(), stepsOf(m.t)
		var requests []mpi.Request
		var in [][]byte
		for range count {
			requests = append(requests, mpi.Isend(m.Comm, out, peer, 0))
		}
		trade(peer) // which follows those announcements
		receive := func() {
			for i := range count {
				in = append(in, m.place(m.Rank() == 0, make([]byte, len(data))))
				requests = append(requests, mpi.Irecv(m.Comm, in[i], peer, 0))
			}
		}
		if m.Rank() == 0 {
			<-steps
			m.locked(func(*rank.Rank) {
				steps <- struct{}{}
				<-steps
			})
			receive()
			trade(2)
			steps <- struct{}{}
		} else {
			steps <- struct{}{}
			<-steps
			receive()
			m.locked(func(r *rank.Rank) {
				r.Engine.Push()
				steps <- struct{}{}
				<-steps
			})
		}
		assert.NoError(m.t, mpi.WaitAll(m.ctx, requests...))
		for _, buf := range in {
			m.holds(data, buf)
		}
	})
}

var stepsByJob sync.Map

// stepsOf returns a channel that the ranks of a job share.
func stepsOf(t *testing.T) chan struct{} {
	steps, _ := stepsByJob.LoadOrStore(t, make(chan struct{}))
	return steps.(chan struct{})
}
