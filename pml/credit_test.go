package pml

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
)

var seeds = flag.Int("seeds", 25, "number of jobs in the test of the cap")

const hugeJob = 128_000

// spread returns n ids that lie evenly over a job.
func spread(n, ranks int) (ids []btl.PeerID) {
	for i := range n {
		ids = append(ids, btl.PeerID(i*ranks/n))
	}
	return ids
}

func send(t *testing.T, from, to *Layer, size int) *Request {
	r, err := from.Context(1).Send(to.process.Self, Envelope{Source: int32(from.process.Self)}, make([]byte, size))
	require.NoError(t, err)
	return r
}

// sendAlone sends a message, and reports whether that has ended without a receive.
func (r *rig) sendAlone(t *testing.T, from, to *Layer, size int) bool {
	request := send(t, from, to, size)
	r.settle()
	return request == nil || request.Done()
}

func (r *rig) receive(t *testing.T, at, from *Layer) {
	request := at.Context(1).Receive(from.process.Self, Pattern{Source: int32(from.process.Self)}, make([]byte, fullSize))
	r.settle()
	require.True(t, request.Done())
	require.NoError(t, request.err)
}

func TestTheSharesFitTheBuffer(t *testing.T) {
	for _, buffer := range []int{0, 1, 64 << 10, settings.DefaultBuffer} {
		for ranks := 1; ranks < 1<<20; ranks += 1 + ranks/50 {
			b := newBudget(buffer, ranks)
			require.LessOrEqual(t, ranks*b.floor+b.poolSize+b.queueLimit, buffer)
			if share := buffer / 2 / ranks; share >= eagerCost(0) {
				require.Equal(t, share, b.floor)
			}
		}
	}
}

func TestAFewPeersGetEagerSendsOfFullSizeInAnyJob(t *testing.T) {
	for _, ranks := range []int{1000, 2016, 65_536, hugeJob} {
		// The last two are workers.
		r := newRig(t, ranks, settings.DefaultBuffer, append(spread(6, ranks), btl.PeerID(ranks), btl.PeerID(ranks+999))...)
		for i, from := range r.layers {
			to := r.layers[i^1]
			require.True(t, r.sendAlone(t, from, to, fullSize), "the first needs no receive")
			for range 100 {
				r.receive(t, to, from)
				require.Nil(t, send(t, from, to, fullSize), "%d ranks", ranks)
				r.settle()
			}
		}
		for _, l := range r.layers {
			assert.LessOrEqual(t, len(l.near), nearPeers)
			assert.LessOrEqual(t, len(l.far), 1)
		}
	}
}

// flood sends until a message waits for its receive, and returns how many did not.
func (r *rig) flood(t *testing.T, from, to *Layer, size int) (count int) {
	for r.sendAlone(t, from, to, size) {
		count++
	}
	return count
}

func TestFloodsLeaveEachSenderItsFloor(t *testing.T) {
	r := newRig(t, 100, 8<<20, spread(20, 100)...)
	receiver, last := r.layers[0], r.layers[19]
	for _, l := range r.layers[1:19] {
		assert.Positive(t, r.flood(t, l, receiver, fullSize))
	}
	assert.Less(t, receiver.free, eagerCost(fullSize))
	assert.Nil(t, send(t, last, receiver, fullSize))
}

func TestCreditMovesToThoseThatNeedIt(t *testing.T) {
	const size = 1000
	// exhaust leaves the pool with idle peers, apart from the last.
	exhaust := func(t *testing.T, receive bool) (r *rig, receiver, last *Layer) {
		r = newRig(t, hugeJob, 1<<20, spread(32, hugeJob)...)
		receiver, last = r.layers[0], r.layers[31]
		for _, l := range r.layers[1:31] {
			if count := r.flood(t, l, receiver, size); receive {
				for range count + 1 {
					r.receive(t, receiver, l)
				}
			}
		}
		require.Less(t, receiver.free, receiver.ceiling)
		return r, receiver, last
	}
	t.Run("from idle peers, to one that is ahead of its receives", func(t *testing.T) {
		r, receiver, last := exhaust(t, true)
		assert.Equal(t, receiver.ceiling/eagerCost(size), r.flood(t, last, receiver, size))
	})
	t.Run("from idle peers, to one whose receives wait", func(t *testing.T) {
		r, receiver, last := exhaust(t, true)
		receiver.addLoan(receiver.peer(r.layers[30].process.Self), receiver.free)
		receiver.grant(receiver.peer(r.layers[30].process.Self))
		var eager []bool
		for range 5 {
			receiver.Context(1).Receive(last.process.Self, Pattern{Source: int32(last.process.Self)}, make([]byte, size))
			eager = append(eager, send(t, last, receiver, size) == nil)
			r.settle()
		}
		assert.Equal(t, []bool{false, false, false, true, true}, eager)
	})
	t.Run("from dead peers, once their messages have been received", func(t *testing.T) {
		r, receiver, last := exhaust(t, false)
		request := send(t, last, receiver, size)
		for _, l := range r.layers[1:31] {
			receiver.process.Fail(l.process.Self, errors.New("killed"))
		}
		r.settle()
		assert.False(t, request.Done())
		for receiver.Context(1).arrivalOrder.first.peer != last.process.Self {
			receiver.Context(1).Receive(NoPeer, Pattern{Source: AnySource}, make([]byte, size))
		}
		r.settle()
		assert.True(t, request.Done())
		assert.Equal(t, receiver.poolSize, receiver.free+receiver.peer(last.process.Self).loan)
	})
}

// The news of a death can overtake what the dead rank has sent.
func TestADeadPeersLastMessages(t *testing.T) {
	const size = 1000
	// next returns the outcome of a receive.
	next := func(at, from *Layer) (Status, error) {
		request := at.Context(1).Receive(from.process.Self, Pattern{Source: int32(from.process.Self)}, make([]byte, size))
		require.True(t, request.Done())
		return request.Result()
	}
	t.Run("are kept when its loan has gone to others", func(t *testing.T) {
		r := newRig(t, hugeJob, 1<<20, spread(32, hugeJob)...)
		receiver, victim := r.layers[0], r.layers[1]
		require.True(t, r.sendAlone(t, victim, receiver, size))
		require.Nil(t, send(t, victim, receiver, size))
		w := r.nodes[victim.process.Self].out[0]
		late := w.queue
		w.queue = nil
		receiver.process.Fail(victim.process.Self, errors.New("killed"))
		for _, l := range r.layers[2:] {
			r.flood(t, l, receiver, size)
		}
		require.Less(t, receiver.free, eagerCost(size))
		w.queue = late
		r.settle()
		for range 2 {
			_, err := next(receiver, victim)
			require.NoError(t, err)
		}
		checkCap(t, r, receiver)
	})
	t.Run("do not take the place of one that was being fetched", func(t *testing.T) {
		r := newRig(t, hugeJob, 1<<20, 0, 1)
		receiver, victim := r.layers[0], r.layers[1]
		first := send(t, victim, receiver, size)
		r.deliver(r.nodes[1].out[0])
		for r.deliver(r.nodes[0].out[1]) {
		}
		require.True(t, first.Done())
		require.NoError(t, first.err)
		require.Nil(t, send(t, victim, receiver, 1))
		receiver.process.Fail(1, errors.New("killed"))
		r.settle()
		_, err := next(receiver, victim)
		require.ErrorIs(t, err, btl.ErrPeerFailed)
		status, err := next(receiver, victim)
		require.NoError(t, err)
		assert.Equal(t, 1, status.Size)
		assert.Equal(t, receiver.poolSize, receiver.free)
	})
}

func TestAMessageTakesNoMoreThanItCosts(t *testing.T) {
	const count = 1<<14 + 1 // for which the table has just grown
	r := newRig(t, 2, settings.DefaultBuffer, 0, 1)
	msg := make([]byte, envelopeSize+1)
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := heap()
	for range count {
		require.NoError(t, r.layers[0].handleEager(1, msg))
	}
	assert.LessOrEqual(t, (heap()-before)/count, eagerCost(1))
}

func TestASenderWithManyLoansQueuesNoMoreThanItsShare(t *testing.T) {
	const size, burst = 1000, 15 // three quarters of a ceiling hold one more
	r := newRig(t, hugeJob, 1<<20, spread(30, hugeJob)...)
	sender := r.layers[0]
	for _, l := range r.layers[1:] {
		for range r.flood(t, sender, l, size) + 1 {
			r.receive(t, l, sender)
		}
	}
	r.capacity = 0
	var requests []*Request
	queued := 0
	for _, l := range r.layers[1:] {
		for range burst {
			if request := send(t, sender, l, size); request != nil {
				requests = append(requests, request)
			}
		}
		queued += sender.peer(l.process.Self).link.Queued()
	}
	assert.InDelta(t, sender.queueLimit-size, queued-len(requests)*(readySize+envelopeSize), size)
	r.capacity = 1
	r.settle()
	assert.NotEmpty(t, requests)
	assert.False(t, slices.ContainsFunc(requests, func(r *Request) bool { return !r.Done() }), "they have needed no receive")
	assert.Nil(t, send(t, sender, r.layers[1], size))
}

// checkCap compares what a process really keeps with its accounts, and those with its pool.
func checkCap(t *testing.T, r *rig, l *Layer) {
	kept := map[btl.PeerID]int{}
	for _, c := range l.contexts {
		for _, m := range c.arrivalOrder.appendTo(nil, byAge) {
			if m.remoteID == 0 {
				kept[m.peer] += messageOverhead + cap(m.held.Bytes)
			}
		}
	}
	for _, transfer := range l.transfers.All() {
		if _, ok := transfer.notify.(*offer); ok {
			kept[transfer.peer] += messageOverhead + cap(transfer.buf)
		}
	}
	lent, toTheDead := 0, 0
	for id := range r.nodes {
		if p := l.knownPeer(id); p != nil {
			if kept[id] != p.held || p.held > l.limit(p) || l.limit(p) > max(l.floor, l.ceiling) || p.credit < 0 {
				t.Fatalf("%d keeps %d bytes of %d, with %+v", l.process.Self, kept[id], id, p.account)
			}
			if lent += p.loan + p.debt; p.dead {
				toTheDead += p.debt
			}
		}
	}
	if l.free < -toTheDead || l.free+lent != l.poolSize || l.queued > l.queueLimit {
		t.Fatalf("%d has %d free, %d lent and %d queued, with %+v", l.process.Self, l.free, lent, l.queued, l.budget)
	}
}

// checkAtRest wants no credit lost, and none idle while an offer waits.
func checkAtRest(t *testing.T, r *rig, l *Layer) {
	require.Zero(t, l.recalling)
	for id, n := range r.nodes {
		if p := l.knownPeer(id); p != nil && !p.dead {
			require.Equal(t, l.limit(p), n.layer.peer(l.process.Self).credit+p.held+p.owed, "%d at %d", id, l.process.Self)
			if l.waiting.Len() > 0 {
				require.LessOrEqual(t, l.limit(p), max(l.floor, p.held))
			}
		}
	}
}

// A letter is a message of the test of the cap. All its bytes are its number.
type letter struct {
	from, to *Layer
	context  uint64
	data     []byte
	request  *Request
}

// Most messages go to one process, which receives them slowly. Sends are cancelled, contexts close, and processes die.
func TestTheCapHolds(t *testing.T) {
	waited, recalled := 0, 0
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			ranks := []int{30, 40, 200, hugeJob}[random.IntN(4)]
			r := newRig(t, ranks, 64<<10<<random.IntN(3), spread(30, ranks)...)
			r.capacity = []int{1, 3, 1000}[random.IntN(3)]
			living, hub, current := slices.Clone(r.layers), r.layers[0], uint64(Closable)
			open := func() {
				for _, l := range r.layers {
					l.Context(current)
				}
			}
			open()
			var letters, receipts []letter
			receive := func(at, from *Layer) {
				buf := make([]byte, 4000)
				request := at.Context(current).Receive(from.process.Self, Pattern{Source: int32(from.process.Self)}, buf)
				receipts = append(receipts, letter{from, at, current, buf, request})
			}
			receiving := 1 + random.IntN(25)
			for range 2500 {
				from, to := living[random.IntN(len(living))], hub
				if random.IntN(5) == 0 {
					from, to = to, from
				}
				switch dice := random.IntN(1000); {
				case dice < 250:
					data := bytes.Repeat([]byte{byte(len(letters))}, random.IntN(1<<(8+random.IntN(4))))
					request, err := from.Context(current).Send(to.process.Self, Envelope{Source: int32(from.process.Self)}, data)
					require.NoError(t, err)
					letters = append(letters, letter{from, to, current, data, request})
				case dice < 250+10*receiving:
					receive(to, from)
				case dice >= 985 && len(letters) > 0:
					if request := letters[len(letters)-1-random.IntN(min(20, len(letters)))].request; request != nil {
						request.Cancel(context.Canceled)
					}
				case dice == 984 && from != hub:
					living = slices.DeleteFunc(living, func(l *Layer) bool { return l == from })
					for _, l := range living {
						l.process.Fail(from.process.Self, errors.New("killed"))
					}
				case dice == 983 && random.IntN(3) == 0:
					for _, l := range r.layers {
						l.Context(current).Close()
					}
					current++
					open()
				case dice == 982:
					r.settle()
					checkAtRest(t, r, hub)
				case len(r.wires) > 0:
					for range 8 {
						r.deliver(r.wires[random.IntN(len(r.wires))])
					}
				}
				checkCap(t, r, hub)
				waited, recalled = waited+min(hub.waiting.Len(), 1), recalled+min(hub.recalling, 1)
			}
			for _, m := range letters {
				receive(m.to, m.from)
			}
			r.settle()
			for _, l := range living {
				checkCap(t, r, l)
				checkAtRest(t, r, l)
				require.Zero(t, l.waiting.Len())
			}

			// Between the living, each send that has succeeded is received, in order, and no other.
			for _, m := range letters {
				if m.context != current || !slices.Contains(living, m.from) || !slices.Contains(living, m.to) {
					continue
				}
				if m.request != nil {
					require.True(t, m.request.Done())
					if errors.Is(m.request.err, context.Canceled) {
						continue
					}
					require.NoError(t, m.request.err)
				}
				i := slices.IndexFunc(receipts, func(got letter) bool { return got.from == m.from && got.to == m.to && got.context == current })
				got := receipts[i]
				require.True(t, got.request.Done())
				require.NoError(t, got.request.err)
				require.Equal(t, m.data, got.data[:got.request.size])
				receipts[i] = letter{}
			}
			for _, got := range receipts {
				if got.context == current && slices.Contains(living, got.from) && slices.Contains(living, got.to) {
					require.False(t, got.request.Done())
				}
			}
		})
	}
	t.Logf("offers waited at %d steps, and loans were being recalled at %d", waited, recalled)
	assert.Greater(t, min(waited, recalled), 10**seeds)
}
