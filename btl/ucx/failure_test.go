//go:build ucx && cgo && linux

package ucx

import (
	"bytes"
	"encoding/gob"
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

func TestADroppedPeerEndsItsOperations(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		p := newPair(t)
		_, leased := p.expose(make([]byte, 8<<20))
		require.NoError(t, p.store(leased, "x"))
		_, fresh := p.expose(make([]byte, 1))

		var put, flush, waiting result
		leased.Put(make([]byte, 8<<20), 0, &put)
		leased.Flush(&flush)
		fresh.Get(make([]byte, 1), 0, &waiting)
		cause := errors.New("its host is silent")
		p.a.Drop(1, cause)
		silent := &pair{t, p.a, p.a}
		silent.until(func() bool { return put.ended && flush.ended && waiting.ended && p.a.requests.Len() == 0 })
		assert.ErrorIs(t, waiting.err, btl.ErrPeerFailed)
		assert.ErrorIs(t, waiting.err, cause)
	})
}

// Closing the endpoint makes UCX cancel a get, although the peer lives and goes on to answer it.
func TestALateReplyFillsNoBuffer(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		for _, begun := range []bool{false, true} {
			p := newPair(t)
			_, r := p.expose(bytes.Repeat([]byte{1}, 8<<20))
			require.NoError(t, p.store(r, "\x01"))
			dst := make([]byte, 8<<20)
			var get result
			r.Get(dst, 0, &get)
			if begun {
				p.until(func() bool { return dst[0] == 1 })
			}
			p.a.Drop(1, errors.New("its host is silent"))
			(&pair{t, p.a, p.a}).until(func() bool { return get.ended })
			clear(dst)
			p.until(func() bool { return p.b.lost[0] != nil })
			p.until(func() bool { return p.a.Poll()+p.b.Poll() == 0 && p.b.idle() })
			assert.ErrorIs(t, get.err, btl.ErrPeerFailed)
			assert.Zero(t, bytes.Count(dst, []byte{1}))
		}
	})
}

// There the owner hangs up with a reply unsent. glibc fills new memory with the complement of MALLOC_PERTURB_,
// here 2, which UCX takes for a datatype with pointers to free.
func TestAnUnsentReplyIsDroppedWhateverTheHeapHeld(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^TestALateReplyFillsNoBuffer$")
	cmd.Env = append(os.Environ(), "MALLOC_PERTURB_=253")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "--- PASS: TestALateReplyFillsNoBuffer")
}

// victimTLS makes the test binary the peer that TestADeathWakesASleeper kills.
const victimTLS = "TEST_VICTIM_TLS"

func beVictim(t *testing.T) {
	t.Setenv("UCX_TLS", os.Getenv(victimTLS))
	n := newProcess(t, 1)
	require.NoError(t, gob.NewEncoder(os.NewFile(3, "address")).Encode(n.peer))
	p := &pair{t, n, n}
	p.until(func() bool { return len(n.got) > 0 })
	n.conns[0].say("alive")
	p.until(func() bool { return false })
}

func TestADeathWakesASleeper(t *testing.T) {
	if os.Getenv(victimTLS) != "" {
		beVictim(t)
	}
	eachTLS(t, func(t *testing.T) {
		r, w, err := os.Pipe()
		require.NoError(t, err)
		defer r.Close()
		victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestADeathWakesASleeper$")
		victim.Env, victim.ExtraFiles = append(os.Environ(), victimTLS+"="+os.Getenv("UCX_TLS")), []*os.File{w}
		require.NoError(t, errors.Join(victim.Start(), w.Close()))
		var peer btl.Peer
		require.NoError(t, gob.NewDecoder(r).Decode(&peer))

		n := newProcess(t, 0)
		c, err := n.connect(peer)
		require.NoError(t, err)
		c.say("hello")
		n.sleepUntil(t, func() bool { return len(n.got) > 0 })
		require.NoError(t, victim.Process.Kill())
		require.Error(t, victim.Wait())
		n.sleepUntil(t, func() bool { return n.lost[1] != nil })
	})
}
