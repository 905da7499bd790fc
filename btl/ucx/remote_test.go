//go:build ucx && cgo && linux

package ucx

import (
	"bytes"
	"errors"
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

func TestARevokedKeyTouchesNothing(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		p := newPair(t)
		memory := []byte("....")
		registration, used := p.expose(memory)
		unused, err := p.a.Resolve(p.b.peer, registration.Key())
		require.NoError(t, err)
		require.NoError(t, p.store(used, "good"))
		registration.Close()
		p.say(p.b, p.a, "closed")

		for _, r := range []access{used, unused.(access)} {
			assert.ErrorIs(t, p.store(r, "late"), btl.ErrKeyRevoked)
			assert.ErrorIs(t, p.await(func(done btl.Completion) { r.Get(make([]byte, 4), 0, done) }), btl.ErrKeyRevoked)
			r.Close()
		}
		p.say(p.a, p.b, "still connected")
		assert.Equal(t, "good", string(memory))
	})
}

func TestMemoryOutlivesItsLeasesAndNoLonger(t *testing.T) {
	for name, end := range map[string]func(*pair){
		"the holder learns": func(*pair) {},
		"the holder goes":   func(p *pair) { require.NoError(p, p.a.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			memory := make([]byte, 1<<20)
			first := weak.Make(&memory[0])
			registration, r := p.expose(memory)
			require.NoError(t, p.store(r, "x"))
			registration.Close()
			runtime.GC()
			require.NotNil(t, first.Value(), "a put may be on its way")

			end(p)
			p.until(func() bool { return p.b.registrations.Len() == 0 })
			runtime.GC()
			assert.Nil(t, first.Value())
		})
	}
}

func TestALeaseThatCannotComeBackIsReported(t *testing.T) {
	p := newPair(t)
	registration, r := p.expose(make([]byte, 1))
	require.NoError(t, p.store(r, "x"))
	p.b.Drop(0, errors.New("its host is silent"))
	assert.ErrorIs(t, p.await(registration.(btl.Revoker).Revoke), btl.ErrMemoryInUse)
}

func TestNativeOperationsCheckTheirRange(t *testing.T) {
	p := newPair(t)
	memory := []byte("12345678")
	_, r := p.expose(memory[:4])
	assert.ErrorIs(t, p.store(r, "abcde"), btl.ErrRange)
	assert.ErrorIs(t, p.await(func(done btl.Completion) { r.Get(make([]byte, 1), -1, done) }), btl.ErrRange)
	assert.Equal(t, "12345678", string(memory))
	_, err := p.a.Resolve(p.b.peer, []byte{1})
	assert.ErrorIs(t, err, btl.ErrKeyDamaged)
}

func TestOperationsEndWithEitherModule(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		for _, want := range []error{btl.ErrPeerFailed, btl.ErrClosed} {
			p := newPair(t)
			registration, leased := p.expose(make([]byte, 4<<20))
			require.NoError(t, p.store(leased, "x"))
			_, fresh := p.expose(make([]byte, 1))

			var large, waiting result
			leased.Get(make([]byte, 4<<20), 0, &large)
			if errors.Is(want, btl.ErrClosed) {
				fresh.Get(make([]byte, 1), 0, &waiting)
				p.close(p.a, p.b)
			} else {
				p.close(p.b, p.a)
				p.until(func() bool { return p.a.lost[1] != nil })
				fresh.Get(make([]byte, 1), 0, &waiting)
			}
			p.until(func() bool { return large.ended && waiting.ended })
			assert.ErrorIs(t, waiting.err, want)
			assert.ErrorIs(t, p.store(leased, "x"), want)
			leased.Close()
			fresh.Close()
			registration.Close()
		}
	})
}

func TestAtomicsAreClaimedOnlyWhereSafe(t *testing.T) {
	p := newPair(t)
	_, r := p.expose(make([]byte, 8))
	_, has := r.(btl.Atomicer)
	assert.Equal(t, version() < 116, has)
	assert.Equal(t, has, p.a.Caps().Atomics == btl.Native)
}

func TestSmallOperationsDoNotAllocate(t *testing.T) {
	if raw.RaceEnabled {
		t.Skip("the race detector allocates")
	}
	p := newPair(t)
	_, r := p.expose(make([]byte, 8))
	c, word, done := p.conn(p.a, p.b), make([]byte, 8), new(result)
	wait := func() {
		p.until(func() bool { return done.ended })
		*done = result{}
	}
	assert.Zero(t, testing.AllocsPerRun(200, func() {
		c.Reserve(0)
		c.Commit(testTag)
		p.a.Push()
		r.Put(word, 0, done)
		wait()
		r.Flush(done)
		wait()
		r.Get(word, 0, done)
		wait()
	}))
}

// A large message takes this way: a registration, a lease and a get of its own.
func TestARendezvousDoesNotAllocate(t *testing.T) {
	if raw.RaceEnabled {
		t.Skip("the race detector allocates")
	}
	eachTLS(t, func(t *testing.T) {
		p := newPair(t)
		src, dst, done := bytes.Repeat([]byte{1}, 4<<10), make([]byte, 4<<10), new(result)
		assert.Zero(t, testing.AllocsPerRun(50, func() {
			*done = result{}
			registration, r := p.expose(src)
			r.Get(dst, 0, done)
			p.until(func() bool { return done.ended })
			r.Close()
			registration.Close()
			p.until(func() bool { return p.b.registrations.Len() == 0 })
		}))
		assert.Equal(t, src, dst)
	})
}

func TestARecycledRegistrationHasAnotherKey(t *testing.T) {
	p := newPair(t)
	first, stale := p.expose(make([]byte, 4))
	first.Close()
	memory := []byte("....")
	second, fresh := p.expose(memory)
	require.Same(t, first, second)
	assert.ErrorIs(t, p.store(stale, "late"), btl.ErrKeyRevoked)
	require.NoError(t, p.store(fresh, "ok"))
	assert.Equal(t, "ok..", string(memory))
}
