package amrdma_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
)

func TestExplicitMode(t *testing.T) {
	for _, unregistered := range []bool{false, true} {
		f := &fabric{abilities: abilities{true, true, true}}
		l := newLoop(t, f)
		explicit := l.Explicit(amrdma.ExplicitOptions{NoRegistration: unregistered})
		r := l.remote(explicit, l.key)
		stored := false
		r.Put([]byte{9}, 1, completion(func(err error) { stored = err == nil && l.memory[1] == 9 }))
		l.do(func(done btl.Completion) { r.Atomic(btl.Atomic{Op: btl.AtomicAdd, Width: 8}, 8, new(uint64), done) })
		assert.True(t, stored, "a put completes only once it is stored")
		assert.Zero(t, f.atomicOps)

		l.roundTrip(r)
		assert.Equal(t, unregistered, f.puts+f.gets == 0)
		limits := explicit.Limits()
		assert.Equal(t, btl.MinMessage-btl.PieceHeader, limits.PutInOneMessage)
		assert.Equal(t, 1, limits.GetAlignment)
	}
}

func TestExplicitModeIsNativeWhereThatMeetsTheRequest(t *testing.T) {
	for request, want := range map[amrdma.Abilities]abilities{
		amrdma.RemoteCompletion:                          {true, true, true},
		amrdma.CoherentAtomics:                           {true, true, false},
		amrdma.RemoteCompletion | amrdma.CoherentAtomics: {true, true, false},
		amrdma.RemoteCompletion | amrdma.TargetCPU:       {},
	} {
		f := &fabric{abilities: abilities{true, true, true}}
		l := newLoop(t, f)
		r := l.remote(l.Explicit(amrdma.ExplicitOptions{Request: request}), l.key)
		assert.Equal(t, results{nil, nil, nil}, l.do(func(done btl.Completion) {
			r.Put([]byte{1}, 0, done)
			r.Get(make([]byte, 1), 0, done)
			r.Atomic(btl.Atomic{Op: btl.AtomicAdd, Width: 4}, 8, new(uint64), done)
		}))
		assert.Equal(t, want, abilities{f.puts == 1, f.gets == 1, f.atomicOps == 1}, request)
		assert.Equal(t, want.put && request&amrdma.RemoteCompletion != 0, f.flushes == 1, request)
	}
}

func TestLimitsAreTheTransportsWhereItDoesTheWork(t *testing.T) {
	l := newLoop(t, &fabric{abilities: abilities{get: true}, limit: 4096, alignment: 4})
	emulated := amrdma.Limits{
		Put: btl.Emulated, Get: btl.Emulated, MaxPut: math.MaxInt, MaxGet: math.MaxInt, PutAlignment: 1, GetAlignment: 1,
		PutInOneMessage: 1008, GetInOneMessage: 1000,
	}
	native := emulated
	native.Get, native.MaxGet, native.GetAlignment = btl.Native, 4096, 4
	assert.Equal(t, native, l.Explicit(amrdma.ExplicitOptions{Request: amrdma.RemoteCompletion}).Limits())
	assert.Equal(t, emulated, l.Explicit(amrdma.ExplicitOptions{Request: amrdma.RemoteCompletion, NoRegistration: true}).Limits())
	assert.Equal(t, emulated, l.Explicit(amrdma.ExplicitOptions{}).Limits())
}

func TestAFlushCoversPutsThatWereNotAlignedToo(t *testing.T) {
	f := &fabric{abilities: abilities{put: true}, alignment: 8}
	l := newLoop(t, f)
	r, src := l.remote(l.Module, l.key), slices.Repeat([]byte{1}, len(l.memory))
	var seen []byte
	assert.Equal(t, results{nil, nil}, l.do(func(done btl.Completion) {
		r.Put(src[:8], 0, done)
		r.Put(src[:len(src)-9], 9, done)
		r.Flush(completion(func(err error) { seen = slices.Clone(l.memory); assert.NoError(t, err) }))
	}))
	assert.Equal(t, slices.Concat(src[:8], []byte{0}, src[9:]), seen)
	assert.Equal(t, 1, f.puts)
}

func TestClosingAnExplicit(t *testing.T) {
	f := &fabric{abilities: abilities{true, true, true}}
	l := newLoop(t, f)
	explicit := l.Explicit(amrdma.ExplicitOptions{Request: amrdma.RemoteCompletion})
	registration, err := explicit.Register(btl.Memory{Bytes: make([]byte, 8)})
	require.NoError(t, err)
	inward, outward := l.remote(l.Module, registration.Key()), l.remote(explicit, l.key)

	assert.Equal(t, results{nil, nil}, l.do(func(done btl.Completion) {
		outward.Put([]byte{9}, 0, done)
		explicit.Close(done)
	}), "a put that is under way goes on")
	assert.Equal(t, 1, f.regions.Len(), "only the module's own registration is left")
	assert.Equal(t, results{nil, btl.ErrClosed, btl.ErrKeyRevoked}, l.do(func(done btl.Completion) {
		explicit.Close(done)
		outward.Get(make([]byte, 1), 0, done)
		inward.Get(make([]byte, 1), 0, done)
	}))
	_, err = explicit.Register(btl.Memory{})
	require.ErrorIs(t, err, btl.ErrClosed)
	_, err = explicit.Resolve(btl.Peer{}, l.key)
	require.ErrorIs(t, err, btl.ErrClosed)

	later, err := l.Register(btl.Memory{Bytes: []byte{5}})
	require.NoError(t, err)
	registration.Close()
	got := make([]byte, 1)
	l.do(func(done btl.Completion) { l.remote(l.Module, later.Key()).Get(got, 0, done) })
	assert.Equal(t, []byte{5}, got, "a late Close must leave other registrations alone")
}

func TestAKeyThatOutlivesItsExplicitNamesNoOtherMemory(t *testing.T) {
	l := newLoop(t, new(fabric))
	explicit := l.Explicit(amrdma.ExplicitOptions{NoRegistration: true})
	registration, err := explicit.Register(btl.Memory{Bytes: []byte{1}})
	require.NoError(t, err)
	key := registration.Key()
	l.do(explicit.Close)

	other := []byte{5}
	_, err = l.Register(btl.Memory{Bytes: other})
	require.NoError(t, err)
	assert.Equal(t, results{nil, btl.ErrKeyRevoked}, l.do(func(done btl.Completion) {
		r := l.remote(l.Module, key)
		r.Put([]byte{9}, 0, done)
		r.Flush(done)
	}))
	assert.Equal(t, []byte{5}, other)
	assert.Equal(t, key, registration.Key())
}
