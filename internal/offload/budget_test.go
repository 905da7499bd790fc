package offload_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// sendNumbered sends a stream's requests with the numbers from first to end.
func (p *process) sendNumbered(req wire.Request, stream uint32, first, end uint16) {
	req.Stream, req.Flags = stream, req.Flags|wire.Numbered
	for req.Number = first; req.Number != end; req.Number++ {
		p.send(req)
		req.Flags &^= wire.Again
	}
}

// invitation waits until a stream is asked to send again, and returns the number from which.
func (p *process) invitation(stream uint32) (number uint16) {
	p.until(func() bool {
		i := slices.IndexFunc(p.replies, func(r wire.Reply) bool { return r.Kind == wire.SendAgain && r.Stream == stream })
		if i >= 0 {
			number = uint16(p.replies[i].ID)
			p.replies = slices.Delete(p.replies, i, i+1)
		}
		return i >= 0
	})
	return number
}

func TestStalledStreamsStayWithinTheBudgetAndAreHandedBack(t *testing.T) {
	const limit, streams, count, size = 1 << 20, 20, 40, 4000
	r := newRigWith(t, settings.Values{settings.DPUBuffer: "1M"})
	l := r.newLog(streams*count*size, true, true)
	l.set(streams * count * size)
	pack := l.pack(strings.Repeat("x", size), wire.WaitForRoom)
	// The numbers wrap around on the way.
	first := uint16(1<<16 - count/2)
	for stream := range uint32(streams) {
		r.a.sendNumbered(pack, 1+stream, first, first+count)
	}
	r.a.sync()
	// One client gets about half.
	assert.InDelta(t, limit/2, r.worker.Report().Buffer.Peak, limit/8)
	assert.Greater(t, r.worker.Held()["streams handed back"], streams/2)

	r.must(wire.Command{Type: wire.TailRewind, Tail: l.Tail, Target: l.data.base})
	pack.Flags |= wire.Again
	for stream := uint32(streams); r.worker.Held()["streams handed back"] > 0; stream-- {
		r.a.sendNumbered(pack, stream, r.a.invitation(stream), first+count)
		require.Empty(t, r.a.flushStream(stream))
	}
	assert.Equal(t, streams*count*size, l.len())
	assert.Zero(t, r.worker.Held()["queued requests"])
}

// Without memory, a request would find the tail forgotten again each time that it came back.
func TestARequestThatWaitsForItsTailNeedsNoBudget(t *testing.T) {
	r := newRigWith(t, settings.Values{settings.DPUBuffer: "0"})
	l := r.newLog(400, false, false)
	record := l.append(strings.Repeat("x", 200))
	r.client.stall()
	r.a.sendNumbered(record, 0, 0, 1)
	r.a.sync()
	r.b.sendNumbered(record, 0, 0, 1)
	r.b.sync()
	r.client.resume()
	assert.Empty(t, r.a.flush())
	record.Flags |= wire.Again
	r.b.sendNumbered(record, 0, r.b.invitation(0), 1)
	assert.Empty(t, r.b.flush())
	assert.Equal(t, 400, l.len())
}
