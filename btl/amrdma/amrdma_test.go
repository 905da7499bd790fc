package amrdma_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/btl/btltest"
	_ "github.com/gorun-hpc/mpi/btl/self"
	_ "github.com/gorun-hpc/mpi/btl/tcp"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
)

func eachCombination(t *testing.T, test func(*testing.T, *fabric)) {
	for bits := range 8 {
		a := abilities{bits&1 != 0, bits&2 != 0, bits&4 != 0}
		t.Run(fmt.Sprintf("%+v", a), func(t *testing.T) { test(t, &fabric{abilities: a}) })
	}
}

func TestConformanceWithEveryNativeCombination(t *testing.T) {
	eachCombination(t, func(t *testing.T, f *fabric) { btltest.Run(t, f.over(btltest.Registered(t, "tcp"))) })
}

func TestConformanceWithLimitsAndAlignments(t *testing.T) {
	for _, a := range []abilities{{put: true, get: true}, {put: true}, {get: true}} {
		btltest.Run(t, (&fabric{abilities: a, limit: 1 << 20, alignment: 8}).over(btltest.Registered(t, "tcp")))
	}
}

// A loop is a module that addresses its own memory, over the self transport's messages.
type loop struct {
	testing.TB
	*amrdma.Module
	router btl.Router
	memory []byte
	key    []byte
	lost   error
}

func newLoop(t testing.TB, f *fabric) *loop {
	l := &loop{TB: t, memory: make([]byte, 4*directFrom)}
	var err error
	l.Module, err = amrdma.Open(f.over(btltest.Registered(t, "self")), btl.Config{
		Router: &l.router, Wake: func() {},
		Lookup: func(id btl.PeerID) (btl.Peer, bool) { return btl.Peer{ID: id}, id == 0 },
		Fail:   func(_ btl.PeerID, cause error) { l.lost = cause },
	})
	require.NoError(t, err)
	registration, err := l.Register(btl.Memory{Bytes: l.memory})
	require.NoError(t, err)
	l.key = registration.Key()
	return l
}

func (l *loop) remote(from btl.Registrar, key []byte) *amrdma.Remote {
	r, err := from.Resolve(btl.Peer{}, key)
	require.NoError(l, err)
	return r.(*amrdma.Remote)
}

func (l *loop) drain() {
	for deadline := time.Now().Add(time.Minute); l.Poll() > 0; {
		require.True(l, time.Now().Before(deadline), "the module stays busy")
	}
}

type results []error

func (r *results) Complete(err error) { *r = append(*r, err) }

// do runs operations to their end, and returns their results.
func (l *loop) do(start func(done btl.Completion)) results {
	var r results
	start(&r)
	l.drain()
	return r
}

func TestOnlyWhatIsMissingIsEmulated(t *testing.T) {
	eachCombination(t, func(t *testing.T, f *fabric) {
		l := newLoop(t, f)
		support := map[bool]btl.Support{true: btl.Native, false: btl.Emulated}
		want := []btl.Support{support[f.put], support[f.get], support[f.atomics]}
		caps, r := l.Caps(), l.remote(l.Module, l.key)
		put, get, atomics := r.Support()
		assert.Equal(t, want, []btl.Support{caps.Put, caps.Get, caps.Atomics})
		assert.Equal(t, want, []btl.Support{put, get, atomics})

		assert.Equal(t, results{nil, nil, nil}, l.do(func(done btl.Completion) {
			r.Put([]byte{1}, 0, done)
			r.Get(make([]byte, 1), 0, done)
			r.Atomic(btl.Atomic{Op: btl.AtomicAdd, Width: 4}, 8, new(uint64), done)
		}))
		assert.Equal(t, f.abilities, abilities{f.puts == 1, f.gets == 1, f.atomicOps == 1})
	})
}

// roundTrip puts a large buffer, flushes without waiting for the put, and reads it back.
func (l *loop) roundTrip(r *amrdma.Remote) {
	data := bytes.Repeat([]byte{7}, len(l.memory))
	var put results
	r.Put(data, 0, &put)
	flushed := false
	r.Flush(completion(func(err error) { flushed = assert.NoError(l, err) && assert.Equal(l, data, l.memory) }))
	l.drain()
	require.True(l, flushed)
	got := make([]byte, len(data))
	require.Equal(l, results{nil, nil}, append(put, l.do(func(done btl.Completion) { r.Get(got, 0, done) })...))
	require.Equal(l, data, got)
}

type completion func(error)

func (f completion) Complete(err error) { f(err) }

func TestLargeTransfersUseTheOppositeNativeOperation(t *testing.T) {
	for _, f := range []*fabric{{abilities: abilities{get: true}}, {abilities: abilities{put: true}}} {
		l := newLoop(t, f)
		l.roundTrip(l.remote(l.Module, l.key))
		assert.Equal(t, 2, f.puts+f.gets)
		assert.Equal(t, 1, f.regions.Len(), "the origin's buffer must not stay registered")
	}
}

func TestReversalFallsBackOnMessages(t *testing.T) {
	f := &fabric{abilities: abilities{put: true, get: true}, unreachable: true}
	l := newLoop(t, f)
	l.roundTrip(l.remote(l.Module, l.key))
	assert.Zero(t, f.puts+f.gets)
}

func TestTheTargetChecksRangesItself(t *testing.T) {
	l := newLoop(t, &fabric{})
	// A key that claims more than there is gets past the origin's check.
	key := slices.Clone(l.key)
	binary.LittleEndian.PutUint64(key[8:], 1<<40)
	r, end := l.remote(l.Module, key), len(l.memory)
	got := l.do(func(done btl.Completion) {
		r.Put([]byte{1, 2}, end-1, new(results))
		r.Flush(done)
		r.Get(make([]byte, 2), end-1, done)
		r.Get(make([]byte, end), 1, done)
		r.Atomic(btl.Atomic{Op: btl.AtomicSwap, Width: 8, Operand: 1}, end, new(uint64), done)
		r.Flush(done)
	})
	assert.Equal(t, results{btl.ErrRange, btl.ErrRange, btl.ErrRange, btl.ErrRange, nil}, got)
	assert.Equal(t, make([]byte, end), l.memory)
}

func TestACancelledGetLeavesItsBufferAlone(t *testing.T) {
	l := newLoop(t, &fabric{})
	r := l.remote(l.Module, l.key)
	dst := bytes.Repeat([]byte{5}, len(l.memory))
	assert.Empty(t, l.do(func(done btl.Completion) {
		r.Get(dst[:8], 0, done)
		r.Get(dst, 0, done)
		assert.Equal(t, 2, r.Cancel(done))
	}))
	assert.Equal(t, bytes.Repeat([]byte{5}, len(dst)), dst)
}

func TestAGetReadsNothingOnceItsRegionIsClosed(t *testing.T) {
	l := newLoop(t, &fabric{})
	memory, dst := make([]byte, 8<<20), make([]byte, 8<<20)
	registration, err := l.Register(btl.Memory{Bytes: memory})
	require.NoError(t, err)
	assert.Equal(t, results{btl.ErrKeyRevoked, nil}, l.do(func(done btl.Completion) {
		l.remote(l.Module, registration.Key()).Get(dst, 0, done)
		l.remote(l.Module, l.key).Get(make([]byte, len(l.memory)), 0, done)
		l.Poll()
		registration.Close()
		copy(memory, bytes.Repeat([]byte{1}, len(memory)))
	}))
	assert.False(t, slices.Contains(dst, 1), "the owner's later writes have been read")
	assert.NoError(t, l.lost)
}

func TestAbandonFailsPendingAndLaterOperations(t *testing.T) {
	l := newLoop(t, &fabric{})
	r := l.remote(l.Module, l.key)
	assert.Equal(t, results{btl.ErrPeerFailed, btl.ErrPeerFailed}, l.do(func(done btl.Completion) {
		r.Get(make([]byte, 8), 0, done)
		l.Abandon(0, btl.ErrPeerFailed)
		r.Flush(done)
	}))
}

// FuzzMessages feeds the handlers one message while a get is pending. Nothing outside the region or the get's buffer may change.
func FuzzMessages(f *testing.F) {
	words := func(w ...uint64) []byte {
		b, _ := binary.Append(nil, binary.LittleEndian, w)
		return b
	}
	const first, second = 1 << 32, 1<<32 | 1
	f.Add(uint8(0), words(second, 8, 1))
	f.Add(uint8(1), words(first, second))
	for _, kind := range []uint64{1, 2 | 1<<8 | 8<<16, 3, 4} {
		f.Add(uint8(2), words(kind, 5, second, 0, 8, 0))
	}
	f.Add(uint8(3), words(first, 0, 0, 1))
	f.Add(uint8(4), words(first, 0, 1))
	f.Fuzz(func(t *testing.T, tag uint8, msg []byte) {
		l := newLoop(t, &fabric{unreachable: true})
		guarded := make([]byte, 256)
		registration, err := l.Register(btl.Memory{Bytes: guarded[64:128]})
		require.NoError(t, err)
		var got results
		l.remote(l.Module, registration.Key()).Get(guarded[160:176], 0, &got)
		_ = l.router.Deliver(0, tags.EmulatedPut+btl.Tag(tag%5), msg)
		l.drain()
		assert.Len(t, got, 1)
		assert.Equal(t, make([]byte, 176), slices.Concat(guarded[:64], guarded[128:160], guarded[176:]))
	})
}

func TestOpenRefusesAnIncompleteConfig(t *testing.T) {
	_, err := amrdma.Open(btltest.Registered(t, "self"), btl.Config{})
	assert.ErrorContains(t, err, "Router")
}
