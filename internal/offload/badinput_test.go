package offload_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

type badRequest struct {
	name string
	msg  []byte
	want error
}

func badRequests(l *log) []badRequest {
	changed := func(req wire.Request, change func(*wire.Request)) []byte {
		change(&req)
		return encode(req)
	}
	good, two := l.append("x"), scatter(l.data.write(0, "ab"), l.data.write(2, "cd"))
	sum := wire.Request{Op: wire.PackedScatter, Tail: l.Tail, Update: datatype.Update{Op: datatype.Sum, Kind: datatype.Int64, Size: 8}}
	entry := func(offset uint64) []byte {
		return append(binary.LittleEndian.AppendUint64(nil, offset), "12345678"...)
	}
	return []badRequest{
		{"empty", nil, btl.ErrProtocol},
		{"short common header", encode(good)[:15], btl.ErrProtocol},
		{"short append header", encode(good)[:39], btl.ErrProtocol},
		{"short flush header", encode(wire.Request{Op: wire.Flush})[:23], btl.ErrProtocol},
		{"unknown operation", encode(wire.Request{Op: 3}), wire.ErrUnknownOperation},
		{"unknown client", changed(good, func(r *wire.Request) { r.Client = 99 }), wire.ErrUnknownClient},
		{"unknown pointer key", changed(good, func(r *wire.Request) { r.Tail.PointerKey = 99 }), wire.ErrUnknownRegion},
		{"unknown data key", changed(good, func(r *wire.Request) { r.Tail.DataKey = 99 }), wire.ErrUnknownRegion},
		{"tail before its region", changed(good, func(r *wire.Request) { r.Tail.Address -= 8 }), btl.ErrRange},
		{"tail after its region", changed(good, func(r *wire.Request) { r.Tail.Address += 16 }), btl.ErrRange},
		{"tail misaligned", changed(good, func(r *wire.Request) { r.Tail.Address++ }), btl.ErrBadAtomic},
		{"tail that points elsewhere", changed(good, func(r *wire.Request) { r.Tail.Address += 8 }), btl.ErrRange},
		{"range that overflows", encode(scatter(wire.IOV{Address: math.MaxUint64, Key: l.DataKey, Data: []byte("ab")})), btl.ErrRange},
		{"range past the end", encode(scatter(l.data.write(0, "ab"), l.data.write(63, "cd"))), btl.ErrRange},
		{"count too high", changed(two, func(r *wire.Request) { r.Count = 3 }), btl.ErrProtocol},
		{"count huge", changed(two, func(r *wire.Request) { r.Count = math.MaxUint64 }), btl.ErrProtocol},
		{"count too low", changed(two, func(r *wire.Request) { r.Count = 1 }), btl.ErrProtocol},
		{"length past the payload", changed(two, func(r *wire.Request) { r.Payload = r.Payload[:len(r.Payload)-1] }), btl.ErrProtocol},
		{"pack without lengths", changed(good, func(r *wire.Request) { r.Op, r.Count = wire.PackedAppend, 5 }), btl.ErrProtocol},
		{"large append without a record", changed(good, func(r *wire.Request) { r.Op = wire.LargeAppend }), btl.ErrProtocol},
		{"entry past the end", changed(sum, func(r *wire.Request) { r.Payload = append(entry(0), entry(64)...) }), btl.ErrRange},
		{"entry cut short", changed(sum, func(r *wire.Request) { r.Payload = entry(0)[:15] }), btl.ErrProtocol},
	}
}

func TestBadRequestsAreRefusedAndChangeNothing(t *testing.T) {
	eachMapping(t, func(t *testing.T, r *rig, mapped bool) {
		l := r.newLog(64, mapped, mapped)
		before := append(l.pointer.bytes(), l.data.bytes()...)
		for _, bad := range badRequests(l) {
			r.a.sendRaw(tags.RDMO, bad.msg)
			assert.Equal(t, []error{bad.want}, r.a.flush(), bad.name)
			assert.Equal(t, before, append(l.pointer.bytes(), l.data.bytes()...), bad.name)
		}
		r.a.sendRaw(tags.WorkerCommand, []byte("short"))
		r.a.send(l.append("still serving"))
		assert.Empty(t, r.a.flush())
		assert.Equal(t, "still serving", l.String())
	})
}

func (p *process) tagCommand(cmd wire.TagCommand) *answer {
	return p.command(wire.PluginTag, wire.OwnID(p.Self, 1), cmd.Append(nil))
}

// mapForTags maps a region, and returns its id.
func (p *process) mapForTags(reg *region) uint64 {
	described := client.RegisterCommand(reg.Region)
	body, err := p.tagCommand(wire.TagCommand{Buffer: reg.base, Count: described.Length, Key: described.Key, Handle: described.Handle, Context: 5}).wait()
	require.NoError(p.t, err)
	n, err := wire.ParseTagNotification(body)
	require.NoError(p.t, err)
	require.Equal(p.t, wire.TagNotification{Type: wire.MemoryMap, Context: 5, Mapping: n.Mapping}, n, "upstream answers with the type of a send")
	return n.Mapping
}

func TestBadTagCommandsAreRefused(t *testing.T) {
	eachMapping(t, func(t *testing.T, r *rig, mapped bool) {
		reg := r.client.expose(64, mapped)
		id := r.client.mapForTags(reg)
		for name, c := range map[string]struct {
			cmd  wire.TagCommand
			want error
		}{
			"a pointer for a mapping": {wire.TagCommand{Type: wire.TagReceive, Mapping: reg.base, Buffer: reg.base}, wire.ErrUnknownRegion},
			"past the end":            {wire.TagCommand{Type: wire.TagReceive, Mapping: id, Buffer: reg.base + 1, Count: 64}, btl.ErrRange},
			"overflow":                {wire.TagCommand{Type: wire.TagSend, Mapping: id, Buffer: reg.base + 1, Count: math.MaxUint64}, btl.ErrRange},
			"huge inline buffer":      {wire.TagCommand{Type: wire.TagReceive, Count: 1 << 40}, btl.ErrRange},
			"count beside the data":   {wire.TagCommand{Type: wire.TagSend, Worker: workerID, Count: 3, Data: []byte("ab")}, btl.ErrProtocol},
			"unknown worker":          {wire.TagCommand{Type: wire.TagSend, Worker: 1<<32 + workerID}, btl.ErrUnreachable},
			"unknown mapping":         {wire.TagCommand{Type: wire.MemoryUnmap, Mapping: id + 1}, wire.ErrUnknownRegion},
			"damaged key":             {wire.TagCommand{Type: wire.MemoryMap, Key: []byte("nonsense")}, btl.ErrKeyDamaged},
			"unknown type":            {wire.TagCommand{Type: 9}, wire.ErrUnknownOperation},
		} {
			c.cmd.Context = 11
			body, err := r.client.tagCommand(c.cmd).wait()
			assert.ErrorIs(t, err, c.want, name)
			n, err := wire.ParseTagNotification(body)
			require.NoError(t, err)
			assert.Equal(t, []any{c.cmd.Type, uint64(11)}, []any{n.Type, n.Context}, name)
		}
		unmap := wire.TagCommand{Type: wire.MemoryUnmap, Mapping: id}
		assert.ErrorIs(t, r.a.command(wire.PluginTag, wire.OwnID(r.client.Self, 1), unmap.Append(nil)).status(), wire.ErrUnknownClient)
		assert.Equal(t, make([]byte, 64+guard), reg.bytes())
		assert.NoError(t, r.client.tagCommand(unmap).status())
	})
}

// Fuzzed messages name the tail's region by addresses near tailBase, and the data's by those near dataBase.
const (
	tailBase = 0x5a5a_5a00_0000_1000
	dataBase = 0x5a5a_5b00_0000_1000
)

func rebase(msg []byte, l *log) []byte {
	msg = slices.Clone(msg)
	for i := 0; i+8 <= len(msg); i++ {
		for from, to := range map[uint64]uint64{tailBase: l.pointer.base, dataBase: l.data.base} {
			if word := binary.LittleEndian.Uint64(msg[i:]); word>>16 == from>>16 {
				binary.LittleEndian.PutUint64(msg[i:], word-from+to)
			}
		}
	}
	return msg
}

// FuzzHandlers sends two requests and two commands. Nothing outside the regions may
// change, all must be freed and answered when the client leaves, and the worker must go on serving.
func FuzzHandlers(f *testing.F) {
	const first, second = 1 << 32, 1<<32 | 1 // the keys that a new worker gives out
	seed := &log{Tail: wire.Tail{Address: tailBase, PointerKey: first, DataKey: second}, data: &region{base: dataBase, key: second}}
	commands := []wire.Command{
		{Type: wire.TailWatch, Tail: seed.Tail, Target: dataBase + 2}, {Type: wire.TailRewind, Tail: seed.Tail, Target: dataBase},
		{Type: wire.RegionDeregister, ID: second}, {Type: wire.QueueDestroy},
	}
	tagged := []wire.TagCommand{
		{Type: wire.TagSend, Worker: workerID, Mailbox: wire.OwnID(0, 1), Count: 2, Data: []byte("ab")},
		{Type: wire.TagSend, Worker: workerID, Mailbox: wire.OwnID(0, 1), Mapping: first, Buffer: dataBase, Count: 64},
		{Type: wire.TagReceive, Count: 8}, {Type: wire.MemoryUnmap, Mapping: first},
	}
	waiting := wire.Request{Op: wire.PackedAppend, Flags: wire.WaitForRoom, Stream: 1, Tail: seed.Tail, Count: 1, Payload: append(make([]byte, 64), 64, 0)}
	requests := [][]byte{encode(waiting), encode(scatter(seed.data.write(3, "abc")))}
	for _, bad := range badRequests(seed)[11:] {
		requests = append(requests, bad.msg)
	}
	for i, msg := range requests {
		f.Add(i%3 == 0, encode(seed.append("ab")), msg, commands[i%len(commands)].Append(nil), tagged[i%len(tagged)].Append(nil))
	}
	f.Fuzz(func(t *testing.T, mapped bool, request1, request2, command, tagCommand []byte) {
		if max(len(request1), len(request2), len(command), len(tagCommand)) > 4096 {
			t.Skip()
		}
		r := newRig(t)
		l := r.newLog(64, mapped, mapped)
		r.a.sendRaw(tags.RDMO, rebase(request1, l))
		r.a.sendRaw(tags.RDMO, rebase(request2, l))
		r.a.do(func() { r.a.flushes = 1 << 50 })
		r.a.flushStream(wire.MaxStream - 1)
		answers := []*answer{
			r.client.tagCommand(wire.TagCommand{Type: wire.TagReceive, Mapping: r.client.mapForTags(l.data), Buffer: l.data.base + 8, Count: 56}),
			r.client.command(wire.PluginTag, wire.OwnID(0, 1), rebase(tagCommand, l)),
			r.client.command(wire.PluginRDMO, clientID, rebase(command, l)),
			r.client.tagCommand(wire.TagCommand{Type: wire.MailboxClose}),
			r.start(wire.Command{Type: wire.ClientDestroy}),
		}
		for _, a := range answers {
			_, _ = a.wait() // any answer will do
		}
		assert.Empty(t, r.worker.Held())
		assert.True(t, bytes.Equal(make([]byte, 2*guard), append(l.pointer.bytes()[16:], l.data.bytes()[64:]...)))
	})
}
