package sm

import (
	"math/rand/v2"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// touches reports whether f reads or writes a mapping.
func touches(t *testing.T, mapping []byte, f func()) (touched bool) {
	require.NoError(t, unix.Mprotect(mapping, unix.PROT_NONE))
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		touched = recover() != nil
		require.NoError(t, unix.Mprotect(mapping, unix.PROT_READ|unix.PROT_WRITE))
	}()
	f()
	return false
}

func TestIdlenessCostsTheSameWithAnyNumberOfNeighbours(t *testing.T) {
	// cost counts the mappings that an idle module touches, after traffic with all neighbours and much with the first few.
	cost := func(neighbours, busy int) (count int) {
		h := newHost(t, 1+neighbours)
		for other := 1; other <= neighbours; other++ {
			messages := 1
			if other <= busy {
				messages = minStreak + 1
			}
			h.pass(other, 0, messages, 8)
			h.pass(0, other, messages, 8)
		}
		m := h.nodes[0].module
		mappings := [][]byte{m.segment.Bytes}
		for _, p := range m.peers {
			mappings = append(mappings, p.view.common, p.view.area, p.out.own.area)
		}
		// Its tables of peers are hidden too, so that it cannot go through those unnoticed.
		m.mu.Lock()
		defer m.mu.Unlock()
		m.hasEvents.Store(false)
		peers, seats, holders := m.peers, m.seats, m.outbox.holders
		m.peers, m.seats, m.outbox.holders = map[btl.PeerID]*peer{0: nil}, []*peer{nil}, []*endpoint{nil}
		defer func() { m.peers, m.seats, m.outbox.holders = peers, seats, holders }()
		for _, mapping := range mappings {
			if touches(t, mapping, func() {
				m.Poll()
				m.Push()
				m.Arm()
				m.Disarm()
			}) {
				count++
			}
		}
		return count
	}
	assert.Equal(t, 1+2, cost(2, 2), "the inbox and two rings")
	assert.Equal(t, 1+2, cost(127, 2))
	assert.LessOrEqual(t, cost(127, 127), 1+maxRings)
}

func TestAnOutboxGivesTheLowestFreeBlock(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var o outbox
	var used [outboxUnits]bool
	var blocks []block
	flip := func(b block) {
		o.flip(b)
		for i := range b.units {
			used[b.first+i] = !used[b.first+i]
		}
	}
	for range 5000 {
		want := block{spare, 1 + uint16(random.IntN(31))}
		for i, run := uint16(0), uint16(0); i < outboxUnits && want.first == spare; i++ {
			if i%64 == 0 {
				run = 0
			}
			if run++; used[i] {
				run = 0
			} else if run == want.units {
				want.first = i + 1 - run
			}
		}
		require.Equal(t, want, o.find(want.units))
		if want.first != spare {
			flip(want)
			blocks = append(blocks, want)
		}
		if i := random.IntN(len(blocks)); random.IntN(3) == 0 || want.first == spare {
			flip(blocks[i])
			blocks = append(blocks[:i], blocks[i+1:]...)
		}
	}
}

func TestReceiversThatDoNotPollHoldUpNoOtherAndTheirDeathFreesTheOutbox(t *testing.T) {
	const stopped = 2 * outboxUnits / maxHeld
	h := newHost(t, stopped+2)
	sender := h.nodes[0]
	sender.grants.limit, h.nodes[stopped+1].grants.limit = 0, 0
	for to := 1; to <= stopped; to++ {
		for ep := h.link(0, to); sender.trySend(ep, maxMessage); {
			continue
		}
		require.Positive(t, sender.sent[btl.PeerID(to)])
	}
	h.pass(0, stopped+1, 20, maxMessage)
	require.EqualValues(t, spare, h.endpoint(0, stopped+1).next.first)

	// A sender that sleeps for want of room is woken by it.
	ep := h.endpoint(0, 1)
	for sender.Poll(); !sender.Arm(); sender.Poll() {
		sender.Disarm()
	}
	select {
	case <-sender.woken:
	default:
	}
	h.catchUp(0, 1)
	<-sender.woken
	sender.Disarm()
	require.True(t, sender.trySend(ep, maxMessage))

	for to := 1; to <= stopped; to++ {
		require.NoError(t, h.nodes[to].Close())
	}
	h.await(0, func() bool { return len(sender.lost) == stopped })
	assert.Zero(t, sender.outbox.used)
	assert.Empty(t, sender.starved)
	assert.True(t, sender.trySend(ep, maxMessage), "and is dropped")
}

func TestMessagesFromBeforeTheGreetingComeFirstEvenIfTheirSenderEnds(t *testing.T) {
	h := newHost(t, 3)
	for from := 1; from <= 2; from++ {
		for range 3 {
			require.True(t, h.nodes[from].trySend(h.endpoint(from, 0), 100))
		}
	}
	require.NoError(t, h.nodes[1].Close())
	h.await(0, func() bool { return h.nodes[0].lost[1] != nil })
	assert.Equal(t, 3, h.nodes[0].got[1])

	// The other does not poll, and so does not learn that it could use the queue.
	h.catchUp(2, 0)
	ep := h.endpoint(2, 0)
	require.True(t, h.nodes[2].trySend(ep, 100))
	h.catchUp(2, 0)
	require.True(t, h.nodes[2].trySend(ep, 100))
	h.await(2, func() bool { return ep.peer.view.mapped() })
	require.True(t, h.nodes[2].trySend(ep, 100))
	require.False(t, ep.own.seat.early.empty() || h.nodes[0].inbox.queue.empty())
	h.catchUp(2, 0)
}

func TestADamagedBlockIsAnError(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(h *blockHeader)
		lost   btl.PeerID
	}{
		"too long":            {func(h *blockHeader) { h.length = maxMessage + 1 }, 1},
		"a ring not granted":  {func(h *blockHeader) { h.entersRing = 1 }, 1},
		"after an empty seat": {func(h *blockHeader) { h.previous = refer(9, 0) }, 0},
		"after no block":      {func(h *blockHeader) { h.previous = refer(1, spare+1) }, 0},
		"after itself":        {func(h *blockHeader) { h.previous = refer(1, 0) }, 0},
	} {
		h := newHost(t, 2)
		ep := h.link(1, 0)
		require.True(t, h.nodes[1].trySend(ep, 8))
		c.damage(raw.At[blockHeader](ep.own.block(0)))
		h.nodes[0].Poll()
		assert.ErrorIs(t, h.nodes[0].lost[c.lost], btl.ErrProtocol, name)
	}
}

func TestAQueuedMessageToASleeperAllocatesNothing(t *testing.T) {
	if raw.RaceEnabled {
		t.Skip("the race detector allocates")
	}
	h := newHost(t, 2)
	receiver, ep := h.nodes[0], h.link(1, 0)
	receiver.grants.limit = 0
	assert.Zero(t, testing.AllocsPerRun(200, func() {
		receiver.Arm()
		h.nodes[1].trySend(ep, 100)
		<-receiver.woken
		receiver.Disarm()
		receiver.Poll()
	}))
}
