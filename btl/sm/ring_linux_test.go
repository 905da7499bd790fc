package sm

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

func newPair() (*writer, *reader) {
	r := newRing(make([]byte, ringSize), new(seat))
	return &writer{ring: r, lap: shortLap}, &reader{ring: r}
}

// take returns the next message's length, or false if there is none.
func take(t *testing.T, r *reader) (int, bool) {
	for r.ready() {
		_, msg, size, err := r.next()
		require.NoError(t, err)
		r.consume(size)
		if msg != nil {
			return len(msg), true
		}
	}
	return 0, false
}

// Every line of every payload here is made to look like the header that the next lap will expect there.
func TestOldPayloadNeverPassesForAMessage(t *testing.T) {
	w, r := newPair()
	random := rand.New(rand.NewPCG(5, 6))
	var sent []int
	for w.position < 40*ringSize {
		if w.position > 35*ringSize {
			w.lap = ringSize
		}
		n := random.IntN(maxMessage+1) >> random.IntN(10)
		if b := w.reserve(n); b != nil && random.IntN(3) > 0 {
			for at := line - headerSize; at+8 <= n; at += line {
				binary.LittleEndian.PutUint64(b[at:], uint64(stamp(w.position+headerSize+uint64(at)+ringSize))<<32|1)
			}
			w.guard(slotSize(n))
			w.publish(uint32(n), slotSize(n))
			sent = append(sent, n)
			continue
		}
		for _, want := range sent {
			got, ok := take(t, r)
			require.True(t, ok)
			require.Equal(t, want, got)
		}
		sent = sent[:0]
		_, ok := take(t, r)
		require.False(t, ok, "a message that nobody sent")
		require.NotNil(t, w.reserve(maxMessage), "a drained ring must take any message")
	}
}

func TestOnlyAFewRingsWithBulkDataGrow(t *testing.T) {
	m := new(module)
	grows := func(n int, queued uint64) bool {
		w, r := newPair()
		ep := &endpoint{writer: *w, m: m, receiverAsleep: new(atomic.Uint32)}
		ep.enterRing()
		for range 2 * shortLap / n {
			b := ep.Reserve(n)
			b[0] = 1
			m.outbox.sent += queued
			ep.Commit(0)
			got, _ := take(t, r)
			require.Equal(t, n, got)
		}
		return slices.Max(w.data[shortLap+line:]) != 0
	}
	assert.False(t, grows(bulk-1, 0))
	assert.False(t, grows(bulk, 2*bulk), "most data goes to other peers")
	for range maxLongRings {
		assert.True(t, grows(bulk, 0))
	}
	assert.False(t, grows(bulk, 0))
}

func TestACorruptHeaderIsAnError(t *testing.T) {
	w, r := newPair()
	w.publish(maxMessage+1, line)
	require.True(t, r.ready())
	_, _, _, err := r.next()
	assert.ErrorIs(t, err, btl.ErrProtocol)
}
