package offload_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// Each test here is for a fault of the upstream RDMO worker. badinput_test.go has its missing checks.

func TestFailuresReachTheInitiatorAndHangNoFlush(t *testing.T) {
	eachMapping(t, func(t *testing.T, r *rig, mapped bool) {
		reg := r.register(8, mapped)
		r.a.send(scatter(wire.IOV{Address: reg.base, Key: 12345}), scatter(reg.write(8, "x")), fenced(scatter(reg.write(0, "y"))))
		assert.Equal(t, []error{wire.ErrUnknownRegion, btl.ErrRange}, r.a.flush())
		assert.Equal(t, "y\x00", string(reg.bytes()[:2]))
	})
}

func TestARefusedAppendLeavesTheTail(t *testing.T) {
	eachMapping(t, func(t *testing.T, r *rig, mapped bool) {
		l := r.newLog(8, mapped, mapped)
		r.a.send(l.append("abc"), l.append("too long"), l.append("defgh"), l.append("i"))
		assert.Equal(t, []error{wire.ErrFull, wire.ErrFull}, r.a.flush())
		assert.Equal(t, "abcdefgh", l.String())
	})
}

func TestAFailedScatterAppliesNothing(t *testing.T) {
	eachMapping(t, func(t *testing.T, r *rig, mapped bool) {
		reg := r.register(8, mapped)
		r.a.send(scatter(reg.write(0, "good"), reg.write(6, "bad")))
		assert.Equal(t, []error{btl.ErrRange}, r.a.flush())
		assert.Equal(t, make([]byte, 8+guard), reg.bytes())
	})
}

func (l *log) reaches(t *testing.T, n int) {
	t.Helper()
	require.Eventually(t, func() bool { return l.len() == n }, patience, time.Millisecond)
}

func TestATailIsPublishedWithoutAFlush(t *testing.T) {
	eachMapping(t, func(t *testing.T, r *rig, mapped bool) {
		l := r.newLog(8, mapped, mapped)
		r.a.send(l.append("abc"))
		l.reaches(t, 3)
		assert.Equal(t, "abc", l.String())
	})
}

func TestTheClientsWriteToAnIdleTailIsSeen(t *testing.T) {
	eachMapping(t, func(t *testing.T, r *rig, mapped bool) {
		l := r.newLog(16, mapped, mapped)
		// A watch has the worker fetch the tail, or else comes while the append is under way. There is no flush.
		watch := func(n uint64) { r.must(wire.Command{Type: wire.TailWatch, Tail: l.Tail, Target: l.data.base + n}) }
		watch(0)
		l.set(1)
		r.a.send(l.append("abc"))
		watch(4)
		watch(4)
		l.set(2)
		r.a.send(l.append("XYZ"))
		assert.Empty(t, r.a.flush())
		assert.Equal(t, "\x00aXYZ", l.String())
	})
}

func TestTheClientsWriteToABusyTailIsNotOverwritten(t *testing.T) {
	r := newRig(t)
	l := r.newLog(16, true, false)
	r.client.stall()
	r.a.send(l.append("abc"))
	r.a.sync()
	l.set(9)
	r.client.resume()
	assert.Equal(t, []error{wire.ErrTailMoved}, r.a.flush())
	assert.Equal(t, 9, l.len())
}

func TestATailIsPublishedOnlyAfterItsData(t *testing.T) {
	r := newRig(t)
	l := r.newLog(16, true, false)
	r.client.stall()
	r.a.send(l.append("abc"))
	r.a.sync()
	assert.Zero(t, l.len())
	r.client.resume()
	l.reaches(t, 3)
	assert.Equal(t, "abc", l.String())
}

// closing waits until the worker refuses new requests for a region.
func (r *rig) closing(reg *region) {
	probe := scatter(reg.write(1<<30, "x"))
	probe.Stream = 98
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		r.b.send(probe)
		if r.b.flushStream(98)[0] == wire.ErrUnknownRegion { //nolint:errorlint // statuses are bare
			return
		}
	}
	r.t.Fatal("the region is still open")
}

func TestDeregistrationWaitsForRequestsInFlight(t *testing.T) {
	r := newRig(t)
	l, other := r.newLog(16, false, false), r.register(8, true)
	r.client.stall()
	// The append needs the client. The scatter does not, but is queued behind it.
	r.a.send(l.append("abc"), fenced(scatter(other.write(0, "late"))))
	r.a.sync()
	var answers []*answer
	for _, reg := range []*region{l.pointer, l.data, other} {
		answers = append(answers, r.start(wire.Command{Type: wire.RegionDeregister, ID: reg.key}))
	}
	r.closing(other)
	r.holds("regions", 3)

	r.client.resume()
	for _, a := range answers {
		require.NoError(t, a.status())
	}
	assert.Equal(t, "abc", l.String())
	assert.Equal(t, "late", string(other.bytes()[:4]))
	assert.Empty(t, r.a.flush())
	r.holds("regions", 0)
}

func TestAFlushPublishesNoOtherInitiatorsUnfinishedRecord(t *testing.T) {
	eachMapping(t, func(t *testing.T, r *rig, mapped bool) {
		record := bytes.Repeat([]byte("large"), wire.PieceSize/2)
		l := r.newLog(len(record)+8, mapped, mapped)
		r.a.stall() // so its data does not come
		r.a.announce(l, record)
		require.Eventually(t, func() bool { return r.executed("append") == 1 }, patience, time.Millisecond)
		assert.Empty(t, r.b.flush())
		r.b.send(l.append("b"))
		r.b.sync()
		assert.Zero(t, l.len())

		r.a.resume()
		assert.Empty(t, r.b.flush())
		assert.True(t, string(record)+"b" == l.String())
	})
}

func (r *rig) executed(op string) (ops int64) {
	for _, row := range r.worker.Report().Executed {
		if row.Op == op {
			ops += row.Ops
		}
	}
	return ops
}

func TestAppendsReleasedByAFenceGetSlotsOfTheirOwn(t *testing.T) {
	r := newRig(t)
	l, other := r.newLog(64, false, false), r.register(8, false)
	r.client.stall()
	for name, p := range map[string]*process{"a": r.a, "b": r.b} {
		p.send(scatter(other.write(0, name)), fenced(l.append(name+"1 ")), l.append(name+"2 "), fenced(l.append(name+"3 ")))
		p.sync()
	}
	r.holds("queued requests", 6)
	r.client.resume()
	assert.Empty(t, append(r.a.flush(), r.b.flush()...))
	assert.ElementsMatch(t, []string{"a1", "a2", "a3", "b1", "b2", "b3"}, strings.Fields(l.String()))
	assert.Regexp(t, "a1.*a2.*a3", l.String())
	assert.Regexp(t, "b1.*b2.*b3", l.String())
}

func TestTailAndDataMayTakeDifferentPaths(t *testing.T) {
	for paths := range 4 {
		tailMapped, dataMapped := paths&1 != 0, paths&2 != 0
		t.Run(fmt.Sprintf("tail mapped %t, data mapped %t", tailMapped, dataMapped), func(t *testing.T) {
			r := newRig(t)
			large := strings.Repeat("large", 1000)
			l := r.newLog(len(large)+6, tailMapped, dataMapped)
			r.a.send(l.append("ab"), l.append("cd"))
			r.a.announce(l, []byte(large))
			r.a.send(l.append("ef"))
			assert.Empty(t, r.a.flush())
			assert.Equal(t, "abcd"+large+"ef", l.String())
		})
	}
}

func TestHandlesAreNotPointers(t *testing.T) {
	r := newRig(t)
	old := r.register(8, true)
	r.must(wire.Command{Type: wire.RegionDeregister, ID: old.key})
	fresh := r.register(8, true)
	r.a.send(scatter(wire.IOV{Address: fresh.base, Key: old.key}), scatter(wire.IOV{Address: fresh.base, Key: fresh.base}))
	assert.Equal(t, []error{wire.ErrUnknownRegion, wire.ErrUnknownRegion}, r.a.flush())
}

func TestAnInitiatorReachesOnlyTheClientsThatAdmitIt(t *testing.T) {
	r := newRig(t)
	other := r.b.port.Client(8)
	reg := r.b.expose(8, true)
	require.NoError(t, r.b.command(wire.PluginRDMO, 8, new(other.InitCommand()).Append(nil)).status())
	body, err := r.b.command(wire.PluginRDMO, 8, new(client.RegisterCommand(reg.Region)).Append(nil)).wait()
	require.NoError(t, err)
	n, err := wire.ParseNotification(body)
	require.NoError(t, err)
	reg.key = n.ID

	// Neither its key under the client that admits, nor the other client's name, will do.
	direct := scatter(reg.write(0, "x"))
	direct.Client = 8
	r.a.send(scatter(reg.write(0, "x")), direct)
	assert.Equal(t, []error{wire.ErrUnknownRegion, wire.ErrNotAdmitted}, r.a.flush())
	assert.Equal(t, make([]byte, 8+guard), reg.bytes())
	// Nor can a process give commands for another process's client.
	assert.ErrorIs(t, r.client.command(wire.PluginRDMO, 8, new(wire.Command{Type: wire.ClientDestroy}).Append(nil)).status(), wire.ErrUnknownClient)
}

func TestEveryFailedCommandIsAnswered(t *testing.T) {
	r := newRig(t)
	good := client.RegisterCommand(r.client.expose(8, false).Region)
	for _, c := range []struct {
		cmd  wire.Command
		want error
	}{
		{wire.Command{Type: wire.ClientInit, ID: clientID, Address: r.client.Address()}, wire.ErrClientExists},
		{wire.Command{Type: wire.ClientInit, ID: 9, Address: r.a.Address()}, btl.ErrProtocol},
		{wire.Command{Type: wire.QueueCreate, Address: []byte("nonsense")}, btl.ErrProtocol},
		{wire.Command{Type: wire.QueueDestroy, ID: 2}, wire.ErrUnknownQueue},
		{wire.Command{Type: wire.RegionRegister, Key: []byte("nonsense")}, btl.ErrKeyDamaged},
		{wire.Command{Type: wire.RegionRegister, Base: good.Base, Length: 9, Key: good.Key}, btl.ErrRange},
		{client.RegisterCommand(r.a.expose(8, true).Region), btl.ErrKeyEndpoint},
		{wire.Command{Type: wire.RegionDeregister, ID: 5}, wire.ErrUnknownRegion},
		{wire.Command{Type: wire.TailWatch}, wire.ErrUnknownRegion},
		{wire.Command{Type: 77}, wire.ErrUnknownOperation},
	} {
		body, err := r.start(c.cmd).wait()
		assert.ErrorIs(t, err, c.want)
		n, err := wire.ParseNotification(body)
		require.NoError(t, err)
		assert.Equal(t, c.cmd.Type, n.Type)
		assert.Contains(t, string(n.Blob), c.want.Error())
	}
	assert.ErrorIs(t, r.client.command(wire.PluginRDMO, clientID, good.Append(nil)[:20]).status(), btl.ErrProtocol)
	assert.ErrorIs(t, r.client.command(99, clientID, nil).status(), wire.ErrUnknownOperation)
}

func TestAClientCanBeRemoved(t *testing.T) {
	r := newRig(t)
	l := r.newLog(8, true, false)
	r.must(wire.Command{Type: wire.ClientDestroy})
	assert.Empty(t, r.worker.Held())
	r.a.send(l.append("x"))
	assert.Equal(t, []error{wire.ErrUnknownClient, wire.ErrUnknownClient}, r.a.flush())
	r.must(wire.Command{Type: wire.ClientInit, ID: clientID, Address: r.client.Address()})
}
