package offload_test

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// newSharedLog returns a log of size bytes whose tail the test can advance, as an origin on the host would.
func (r *rig) newSharedLog(size int) (*log, *wire.SharedTail) {
	l := &log{pointer: r.register(wire.SharedTailSize, true), data: r.register(2*size, true)}
	l.Tail = wire.Tail{Address: l.pointer.base, PointerKey: l.pointer.key, DataKey: l.data.key}
	l.set(0)
	require.EqualValues(r.t, 1, r.must(wire.Command{Type: wire.TailOpen, Tail: l.Tail, Target: l.data.base + uint64(size), Share: true}))
	return l, wire.SharedTailAt(l.pointer.whole)
}

func (l *log) pack(text string, flags wire.Flags) wire.Request {
	return wire.Request{Op: wire.PackedAppend, Flags: flags, Tail: l.Tail, Count: 1, Payload: binary.LittleEndian.AppendUint16([]byte(text), uint16(len(text)))}
}

func TestTheWorkerWaitsForAnOriginThatHoldsTheTail(t *testing.T) {
	r := newRig(t)
	l, tail := r.newSharedLog(8)
	require.True(t, tail.TryLock(r.b.Self))
	r.a.send(l.append("def"))
	r.a.sync()
	assert.Zero(t, l.len())

	copy(l.data.whole, "abc")
	l.set(3)
	require.True(t, tail.Unlock(new(uint64)))
	assert.False(t, tail.TryLock(r.b.Self), "the worker has not had its turn")
	r.b.send(wire.Request{Op: wire.TailMoved, Tail: l.Tail})
	assert.Empty(t, r.a.flush())
	assert.Equal(t, "abcdef", l.String())

	r.a.send(l.append("ghi"))
	assert.Equal(t, []error{wire.ErrFull}, r.a.flush(), "the region has room, but the log has not")
	assert.True(t, tail.TryLock(r.b.Self))
}

func TestADeadOriginLosesTheTailAndLeavesNoGap(t *testing.T) {
	for name, diesFirst := range map[string]bool{"before the worker wants it": true, "after": false} {
		t.Run(name, func(t *testing.T) {
			r := newRigWith(t, settings.Values{settings.BTL: "^ucx"})
			l, tail := r.newSharedLog(8)
			// An origin that does its own appends may never have talked to the worker.
			holder := newProcess(t, workerID+1, r.client.Settings, r.worker.Roster().For(0))
			r.must(wire.Command{Type: wire.QueueCreate, Address: holder.Address()})
			require.True(t, tail.TryLock(holder.Self))
			if diesFirst {
				holder.die()
			}
			r.a.send(l.append("abc"))
			r.a.sync()
			holder.die()
			assert.Empty(t, r.a.flush())
			assert.Equal(t, "abc", l.String())
			assert.False(t, tail.HeldBy(holder.Self))
		})
	}
}

// The first origin may die before its news has left.
func TestEveryOriginTellsOfAWatchOnce(t *testing.T) {
	r := newRig(t)
	l, tail := r.newSharedLog(8)
	var toldByA, toldByB uint64
	advance := func(p *process, told *uint64) bool {
		require.True(t, tail.TryLock(p.Self))
		tail.Tail.Add(1)
		return tail.Unlock(told)
	}
	watch := r.start(wire.Command{Type: wire.TailWatch, Tail: l.Tail, Target: l.data.base + 2})
	r.register(8, false) // commands are executed in order
	assert.Equal(t, []bool{false, true, false, true}, []bool{advance(r.a, &toldByA), advance(r.a, &toldByA), advance(r.a, &toldByA), advance(r.b, &toldByB)})
	r.b.send(wire.Request{Op: wire.TailMoved, Tail: l.Tail})
	require.NoError(t, watch.status())
	assert.False(t, advance(r.a, &toldByA))
}

func TestASharedTailKeepsItsRegions(t *testing.T) {
	r := newRig(t)
	l, _ := r.newSharedLog(8)
	other := *l
	other.DataKey = r.register(8, true).key
	r.a.send(other.append("a"))
	assert.Equal(t, []error{wire.ErrUnknownRegion}, r.a.flush())

	unmapped := &log{pointer: r.register(wire.SharedTailSize, true), data: r.register(8, false)}
	tail := wire.Tail{Address: unmapped.pointer.base, PointerKey: unmapped.pointer.key, DataKey: unmapped.data.key}
	assert.Zero(t, r.must(wire.Command{Type: wire.TailOpen, Tail: tail, Target: unmapped.data.base + 8, Share: true}))
}
