package offload_test

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/pml"
)

func TestARecordLargerThanTheBudgetTakesOnePiece(t *testing.T) {
	record := bytes.Repeat([]byte("0123456"), wire.PieceSize+1)
	for _, protocol := range []string{"get", "put", "pipeline"} {
		for mapped, peak := range map[bool]int{true: 0, false: wire.PieceSize} {
			r := newRigWith(t, settings.Values{settings.DPUBuffer: "2M", settings.Rendezvous: protocol})
			l := r.newLog(len(record), true, mapped)
			require.NoError(t, r.a.await(t.Context(), r.a.announce(l, record)))
			assert.Empty(t, r.a.flush())
			assert.True(t, string(record) == l.String())
			assert.InDelta(t, peak, r.worker.Report().Buffer.Peak, wire.PieceSize/8, "%s, mapped: %v", protocol, mapped)
		}
	}
}

func TestALargeAppendIsCancelledOnlyWhileItWaits(t *testing.T) {
	r := newRig(t)
	record := strings.Repeat("a", 5*wire.PieceSize)
	l := r.newLog(2*len(record), true, false)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	r.client.stall() // so the worker stops after two parts
	begun, waiting := r.a.announce(l, []byte(record)), r.a.announce(l, []byte("waiting"))
	assert.ErrorIs(t, r.a.await(cancelled, waiting), context.Canceled)
	r.a.do(func() { begun.Cancel(context.Canceled) })
	r.a.send(l.append("b"))
	r.a.sync()
	r.client.resume()
	assert.NoError(t, r.a.await(cancelled, begun))
	assert.Empty(t, r.a.flush())
	assert.True(t, record+"b" == l.String())
}

func TestADeathBetweenThePartsOfARecord(t *testing.T) {
	begin := func(t *testing.T) (*rig, *log, *pml.Request) {
		r := newRig(t)
		l := r.newLog(6*wire.PieceSize, true, false)
		r.client.stall()
		send := r.a.announce(l, make([]byte, 5*wire.PieceSize))
		require.Eventually(t, func() bool { return r.executed("append") == 1 }, patience, time.Millisecond)
		r.a.sync()
		return r, l, send
	}
	t.Run("of its initiator publishes nothing", func(t *testing.T) {
		r, l, _ := begin(t)
		r.a.announce(l, []byte("waiting"))
		r.a.sync()
		r.a.die()
		r.client.resume()
		r.b.send(l.append("b"))
		assert.Empty(t, r.b.flush())
		assert.Equal(t, "b", l.String())
		r.holds("queued requests", 0)
	})
	t.Run("of its client lets the initiator go", func(t *testing.T) {
		r, _, send := begin(t)
		r.client.Fail(workerID, btl.ErrClosed)
		r.client.die()
		assert.NoError(t, r.a.await(t.Context(), send))
		assert.Equal(t, []error{btl.ErrPeerFailed, btl.ErrPeerFailed}, r.a.flush(), "the append and the flush")
		assert.Empty(t, r.worker.Held())
	})
}

func TestALargeAppendThatIsHandedBackIsDeclined(t *testing.T) {
	r := newRigWith(t, settings.Values{settings.DPUBuffer: "0"})
	l := r.newLog(64, true, false)
	announce := func(number uint16, flags wire.Flags, record string) *pml.Request {
		return r.a.announceAs(encode(wire.Request{Op: wire.LargeAppend, Flags: wire.Numbered | flags, Number: number, Tail: l.Tail}), []byte(record))
	}
	r.client.stall()
	announce(0, 0, "a")
	announce(1, 0, "b")
	assert.ErrorIs(t, r.a.await(t.Context(), announce(2, 0, "c")), pml.ErrDeclined)
	assert.ErrorIs(t, r.a.await(t.Context(), announce(3, 0, "d")), pml.ErrDeclined)
	r.client.resume()
	assert.NoError(t, r.a.await(t.Context(), announce(r.a.invitation(0), wire.Again, "c")))
	assert.Empty(t, r.a.flush())
	assert.Equal(t, "abc", l.String())
}

func TestABadRendezvousIsRefusedAndLetsItsSenderGo(t *testing.T) {
	r := newRig(t)
	l := r.newLog(64, true, true)
	good := encode(wire.Request{Op: wire.LargeAppend, Tail: l.Tail})
	for name, bad := range map[string]struct{ header, record string }{
		"short header":      {string(good[:len(good)-1]), "a"},
		"long header":       {string(good) + "a", "a"},
		"no record":         {string(good), ""},
		"another operation": {string(encode(l.append(""))), "a"},
		"no stream's":       {string(encode(wire.Request{Op: wire.TailMoved, Tail: l.Tail})), "a"},
	} {
		assert.NoError(t, r.a.await(t.Context(), r.a.announceAs([]byte(bad.header), []byte(bad.record))), name)
		assert.Equal(t, []error{btl.ErrProtocol}, r.a.flush(), name)
	}
	assert.Zero(t, l.len())
}
