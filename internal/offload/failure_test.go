package offload_test

import (
	"bytes"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

func TestALargeAppendThatIsRefusedLaterFreesTheLog(t *testing.T) {
	r := newRig(t)
	l := r.newLog(64, true, false)
	r.client.stall()
	r.b.send(l.append("b"))
	r.b.sync()
	r.a.announce(l, []byte("large")) // which waits to have the log to itself
	r.a.sync()
	destroyed := r.start(wire.Command{Type: wire.QueueDestroy, ID: 0})
	r.holds("queues", 1)
	r.client.resume()
	require.NoError(t, destroyed.status())
	r.b.send(l.append("c"))
	assert.Empty(t, r.b.flush())
	assert.Equal(t, "bc", l.String())
}

func TestAnInitiatorsDeathInALargeAppendPublishesNothing(t *testing.T) {
	eachMapping(t, func(t *testing.T, r *rig, mapped bool) {
		l := r.newLog(4*wire.PieceSize, mapped, mapped)
		r.a.stall()
		r.a.announce(l, make([]byte, 3*wire.PieceSize))
		require.Eventually(t, func() bool { return r.executed("append") == 1 }, patience, time.Millisecond)
		r.b.send(l.append("b"))
		r.b.sync()
		r.a.Fail(workerID, btl.ErrClosed) // so that it sends no more on its way out
		r.a.die()
		assert.Empty(t, r.b.flush())
		assert.Equal(t, "b", l.String())
	})
}

func TestAClientsDeathFreesWhatItHeldAndIsReported(t *testing.T) {
	r := newRig(t)
	l := r.newLog(64, false, false)
	r.client.mapForTags(l.data)
	r.client.tagCommand(wire.TagCommand{Type: wire.TagReceive})
	r.holds("tagged operations", 1)
	r.client.stall()
	r.a.send(l.append("a"), fenced(l.append("b")))
	r.a.sync()
	r.client.Fail(workerID, btl.ErrClosed)
	r.client.die()
	r.holds("clients", 0)
	assert.Equal(t, []error{btl.ErrPeerFailed, btl.ErrPeerFailed, btl.ErrPeerFailed}, r.a.flush())
	assert.Empty(t, r.worker.Held())
}

func TestARewindWaitsForTheBatchInFlight(t *testing.T) {
	r := newRig(t)
	l := r.newLog(64, true, false)
	r.client.stall()
	r.a.send(l.append("abc"))
	r.a.sync()
	rewound := r.start(wire.Command{Type: wire.TailRewind, Tail: l.Tail, Target: l.data.base, OnlyFrom: true, From: l.data.base + 3})
	r.client.resume()
	require.NoError(t, rewound.status())
	assert.Zero(t, l.len())
	assert.ErrorIs(t, r.start(wire.Command{Type: wire.TailRewind, Tail: l.Tail, Target: l.data.base, OnlyFrom: true, From: 1}).status(), wire.ErrBusy)
}

func TestOneTailThroughTwoRegistrations(t *testing.T) {
	r := newRig(t)
	l := r.newLog(64, false, false)
	alias := *l
	alias.PointerKey = r.must(wire.Command{Type: wire.RegionRegister, Base: l.pointer.base, Length: 16, Key: l.pointer.Key})
	r.client.stall()
	r.a.send(l.append("a"))
	r.b.send(alias.append("b"))
	r.a.sync()
	r.b.sync()
	r.client.resume()
	assert.Empty(t, append(r.a.flush(), r.b.flush()...))
	assert.Contains(t, []string{"ab", "ba"}, l.String())
}

func TestAFloodIsRefusedRatherThanQueued(t *testing.T) {
	r := newRig(t)
	const size, count = 60 << 10, 600
	l := r.newLog(size*count, false, false)
	r.client.stall()
	request := l.append(strings.Repeat("x", size))
	for range count {
		r.a.send(request)
	}
	r.a.sync()
	queued := r.worker.Held()["queued requests"]
	assert.LessOrEqual(t, queued*size, 32<<20)
	r.client.resume()
	refusals := r.a.flush()
	assert.Len(t, refusals, count-queued)
	assert.ErrorIs(t, refusals[0], wire.ErrBusy)
	assert.Equal(t, queued*size, l.len())
}

func TestALargeAppendIsNotBufferedWhole(t *testing.T) {
	r := newRig(t)
	record := bytes.Repeat([]byte("01234567"), 6*wire.PieceSize)
	l := r.newLog(len(record), false, false)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r.a.announce(l, record)
	assert.Empty(t, r.a.flush())
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(len(record))*3/4)
	assert.Equal(t, len(record), l.len())
	assert.True(t, bytes.Equal(record, l.data.bytes()[:len(record)]))
}
