package dpu_test

import (
	"bytes"
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/rank"
)

const exact = math.MaxUint64

func (r member) wait(req dpu.Request) dpu.Status {
	r.Helper()
	status, err := req.Wait(r.ctx)
	r.ok(err)
	return status
}

// mapped returns a mapped buffer of n bytes.
func (r member) mapped(n int, allocated bool) []byte {
	buf := buffer[byte](r, n, allocated)
	r.ok(dpu.Map(r.ctx, r.w, buf))
	return buf
}

// Each pair of kinds of buffer, with the message ahead of its receive and behind it. Upstream
// never reports a receive that completes at once, and reports such a mapped send as failed.
func TestMessagesBetweenEveryKindOfBuffer(t *testing.T) {
	const large = 2<<20 + 3
	everywhere(t, 2, func(r member) {
		kinds := [][]byte{make([]byte, 16<<10), r.mapped(large+1, false)[1:], r.mapped(large+1, true)[1:]}
		for pair := range 9 {
			from, to := kinds[pair/3], kinds[pair%3]
			for _, size := range []int{0, 5, min(len(from), len(to))} {
				want, late := pattern(pair+size, size), (pair+size)%2
				if r.me == late {
					r.barrier()
				}
				var req dpu.Request
				if r.me == 0 {
					req = dpu.Isend(r.w, from[:copy(from, want)], 1, 7, 100)
				} else {
					req = dpu.Irecv(r.w, to, 7, exact, 101)
				}
				if r.me != late {
					r.barrier()
				}
				if status := r.wait(req); r.me == 0 {
					assert.Equal(r, dpu.Status{Context: 100}, status)
				} else {
					assert.Equal(r, dpu.Status{Context: 101, Tag: 7, Count: size}, status)
					assert.True(r, bytes.Equal(want, to[:size]), "pair %d, size %d", pair, size)
				}
				assert.True(r, req.Test())
			}
		}
	})
}

func TestMasksCoverAllBitsAndMessagesKeepTheirOrder(t *testing.T) {
	everywhere(t, 1, func(r member) {
		mapped := buffer[int64](r, 1, false)
		r.ok(dpu.Map(r.ctx, r.w, mapped))
		mapped[0] = 2
		sends := []dpu.Request{
			dpu.Isend(r.w, []int64{1}, 0, 0x05, 0), dpu.Isend(r.w, mapped, 0, 1<<63|0x15, 0),
			dpu.Isend(r.w, []int64{3}, 0, 1<<63|0x25, 0), dpu.Isend(r.w, []int64{4}, 0, 1<<63|0x06, 0),
		}
		for _, c := range []struct {
			tag, mask, sent uint64
			value           int64
		}{{1<<63 | 0xff5, 1<<63 | 0xf, 1<<63 | 0x15, 2}, {0x06, 0xff, 1<<63 | 0x06, 4}, {9, 0, 0x05, 1}, {9, 0, 1<<63 | 0x25, 3}} {
			got := make([]int64, 2)
			assert.Equal(r, dpu.Status{Tag: c.sent, Count: 1}, r.wait(dpu.Irecv(r.w, got, c.tag, c.mask, 0)))
			assert.Equal(r, c.value, got[0])
		}
		for _, send := range sends {
			r.wait(send)
		}
	})
}

func TestTruncationFailsOnlyTheReceiver(t *testing.T) {
	everywhere(t, 1, func(r member) {
		large, medium := r.mapped(3<<20, false), r.mapped(1<<20+9, false)
		copy(large, pattern(1, len(large)))
		for _, c := range []struct{ from, to []byte }{{large, medium[:1<<20+8]}, {large, make([]byte, 3)}, {pattern(1, 9), medium[:4]}, {large, nil}} {
			send := dpu.Isend(r.w, c.from, 0, 1, 0)
			status, err := dpu.Irecv(r.w, c.to, 1, exact, 2).Wait(r.ctx)
			assert.ErrorIs(r, err, mpi.ErrTruncated)
			assert.Equal(r, dpu.Status{Context: 2, Tag: 1, Count: len(c.to)}, status)
			assert.True(r, bytes.HasPrefix(large, c.to))
			r.wait(send)
		}
		assert.Zero(r, medium[1<<20+8])
	})
}

// Upstream's worker blocks in an inline send, so this would deadlock it.
func TestInlineSendsDoNotBlockTheWorker(t *testing.T) {
	everywhere(t, 2, func(r member) {
		var sends []dpu.Request
		buf := make([]byte, 16<<10)
		for i := range 700 { // more than the workers will buffer
			buf[0] = byte(i)
			sends = append(sends, dpu.Isend(r.w, buf, 1-r.me, 1, 0))
		}
		r.barrier()
		for i := range sends {
			r.wait(dpu.Irecv(r.w, buf, 1, exact, 0))
			assert.Equal(r, byte(i), buf[0])
		}
		for _, send := range sends {
			r.wait(send)
		}
	})
}

func TestCancellationConsumesNothing(t *testing.T) {
	everywhere(t, 1, func(r member) {
		buf := r.mapped(8, false)
		for _, start := range []func() dpu.Request{
			func() dpu.Request { return dpu.Irecv(r.w, buf, 1, exact, 0) },
			func() dpu.Request { return dpu.Isend(r.w, buf, 0, 1, 0) },
		} {
			req := start()
			assert.False(r, req.Test())
			_, err := req.Wait(cancelled())
			assert.ErrorIs(r, err, context.Canceled)
		}
		r.wait(dpu.Isend(r.w, []byte("next"), 0, 1, 0))
		r.wait(dpu.Isend(r.w, []byte("sync"), 0, 2, 0))
		r.wait(dpu.Irecv(r.w, make([]byte, 4), 2, exact, 0))
		// The message is there, so this receive is matched before its cancellation arrives.
		status, err := dpu.Irecv(r.w, buf, 1, exact, 0).Wait(cancelled())
		r.ok(err)
		assert.Equal(r, "next", string(buf[:status.Count]))
	})
}

func TestUnmapWaitsForItsMessages(t *testing.T) {
	everywhere(t, 1, func(r member) {
		buf := r.mapped(32<<10, false)
		receive := dpu.Irecv(r.w, buf, 1, exact, 0)
		ctx, cancel := context.WithTimeout(r.ctx, 10*time.Millisecond)
		defer cancel()
		assert.ErrorIs(r, dpu.Unmap(ctx, r.w, buf), context.DeadlineExceeded)
		r.wait(dpu.Isend(r.w, []byte("late"), 0, 1, 0))
		assert.Equal(r, "late", string(buf[:r.wait(receive).Count]))

		assert.ErrorContains(r, dpu.Unmap(r.ctx, r.w, buf), "not mapped")
		_, err := dpu.Isend(r.w, buf, 0, 1, 0).Wait(r.ctx)
		assert.EqualError(r, err, "dpu: Isend to rank 0: the buffer is not mapped, and its 32768 bytes exceed the 16384 that can travel inline")
		r.ok(dpu.Map(r.ctx, r.w, buf))
		r.ok(dpu.Unmap(r.ctx, r.w, buf))
	})
}

func TestEachWorkerValueHasItsOwnMessages(t *testing.T) {
	everywhere(t, 2, func(r member) {
		reversed, err := r.world.Split(r.ctx, 0, -r.me)
		r.ok(err)
		other, err := reversed.Worker(r.ctx)
		r.ok(err)
		pending := dpu.Irecv(r.w, make([]int, 1), 0, 0, 0)
		r.barrier()
		got := make([]int, 1)
		r.wait(dpu.Isend(other, []int{r.me}, r.me, 1, 0))
		r.wait(dpu.Irecv(other, got, 0, 0, 0))
		assert.Equal(r, 1-r.me, got[0])
		assert.False(r, pending.Test())
	})
}

func TestCloseFailsUnmatchedMessages(t *testing.T) {
	everywhere(t, 2, func(r member) {
		var req dpu.Request
		if r.me == 0 {
			req = dpu.Isend(r.w, r.mapped(8, true), 1, 1, 0)
		} else {
			req = dpu.Irecv(r.w, r.mapped(8, true), 2, exact, 0)
		}
		r.barrier()
		if r.me == 1 {
			r.ok(r.w.Close(r.ctx))
		}
		_, err := req.Wait(r.ctx)
		assert.ErrorIs(r, err, mpi.ErrClosed)
	})
}

func TestAMembersDeathFailsWhatWaitsForIt(t *testing.T) {
	everywhere(t, 2, func(r member) {
		if r.me == 1 {
			return
		}
		receive := dpu.Irecv(r.w, make([]byte, 1), 0, 0, 0)
		send := dpu.Isend(r.w, r.mapped(8, false), 1, 1, 0)
		owner := (*rank.Comm)(r.world).Owner()
		owner.Engine.Lock() // only the domain is told, so that the job can still end in good order
		(*client.Domain)(r.w).PeerFailed(1, mpi.ErrPeerFailed)
		owner.Engine.Unlock()
		for _, req := range []dpu.Request{receive, send, dpu.Irecv(r.w, make([]byte, 1), 0, 0, 0)} {
			_, err := req.Wait(r.ctx)
			assert.ErrorIs(r, err, mpi.ErrPeerFailed)
		}
	})
}
