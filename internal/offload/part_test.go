package offload_test

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/procedure"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A part is a resident region, by its handle.
type part uint64

func (r *rig) allocate(size int) part {
	return part(r.must(wire.Command{Type: wire.PartAllocate, Length: uint64(size)}))
}

func (t part) request(op wire.Op, u datatype.Op, at wire.Blocks, payload string) wire.Request {
	return wire.Request{Op: op, Tail: wire.Tail{DataKey: uint64(t)}, Update: datatype.Update{Op: u, Kind: datatype.Uint8, Size: 1}, Blocks: at, Payload: []byte(payload)}
}

func (t part) put(at int, text string) wire.Request {
	return t.request(wire.PartUpdate, datatype.Replace, wire.Range(at, len(text)), text)
}

func (t part) get(n int) wire.Request {
	return flagged(t.request(wire.PartUpdate, datatype.NoOp, wire.Range(0, n), ""), wire.WantResult)
}

func flagged(req wire.Request, flags wire.Flags) wire.Request {
	req.Flags |= flags
	return req
}

// take waits for the oldest reply of a kind.
func (p *process) take(kind wire.ReplyKind) (reply wire.Reply) {
	p.t.Helper()
	index := func() int { return slices.IndexFunc(p.replies, func(r wire.Reply) bool { return r.Kind == kind }) }
	p.until(func() bool { return index() >= 0 })
	p.do(func() {
		i := index()
		reply = p.replies[i]
		p.replies = slices.Delete(p.replies, i, i+1)
	})
	return reply
}

func TestBadRequestsForAPartFailAndChangeNothing(t *testing.T) {
	r := newRig(t)
	mem, ordinary := r.allocate(16), part(r.register(16, true).key)
	blocks := func(b wire.Blocks) wire.Request { return mem.request(wire.PartUpdate, datatype.Replace, b, "abcd") }
	index := func(i uint64) string { return string(binary.LittleEndian.AppendUint64(nil, i)) }
	gather := func(indices string) wire.Request {
		return flagged(mem.request(wire.PartGather, datatype.NoOp, wire.Blocks{}, indices), wire.WantResult)
	}
	halfNumber := mem.put(0, "abcd")
	halfNumber.Update = datatype.Update{Op: datatype.Sum, Kind: datatype.Int64, Size: 8}
	for name, c := range map[string]struct {
		req  wire.Request
		want error
	}{
		"unknown part":        {part(99).put(0, "a"), wire.ErrUnknownRegion},
		"a client's memory":   {ordinary.put(0, "a"), wire.ErrUnknownOperation},
		"past the end":        {mem.put(15, "ab"), btl.ErrRange},
		"before the start":    {mem.put(-1, "ab"), btl.ErrRange},
		"stride past the end": {blocks(wire.Blocks{Len: 2, Stride: 15, Count: 2}), btl.ErrRange},
		"stride overflows":    {blocks(wire.Blocks{Len: 1, Stride: math.MaxInt, Count: 4}), btl.ErrRange},
		"no stride":           {blocks(wire.Blocks{Len: 2, Count: 2}), btl.ErrRange},
		"negative count":      {blocks(wire.Blocks{Len: 2, Stride: 2, Count: -1}), btl.ErrRange},
		"too little data":     {blocks(wire.Range(0, 5)), btl.ErrProtocol},
		"half a number":       {halfNumber, btl.ErrBadAtomic},
		"swap without a pair": {mem.request(wire.PartSwap, datatype.Replace, wire.Range(0, 2), "abc"), btl.ErrProtocol},
		"index past the end":  {gather(index(0) + index(16)), btl.ErrRange},
		"index cut short":     {gather(index(0)[:7]), btl.ErrProtocol},
	} {
		r.a.send(c.req, mem.get(16))
		assert.Equal(t, c.want, r.a.take(wire.Failed).Status.Err(), name)
		if c.req.Flags&wire.WantResult != 0 {
			assert.Empty(t, r.a.take(wire.Result).Data, name)
		}
		assert.Equal(t, make([]byte, 16), r.a.take(wire.Result).Data, name)
	}
	r.a.send(r.allocate(1 << 20).get(1 << 20))
	assert.Equal(t, btl.ErrProtocol, r.a.take(wire.Failed).Status.Err(), "results that no message holds")
}

// Its worker is in this process, so a test can ask for it in ways that a rank of the same program never would.
var increment = procedure.New("increment", datatype.KeyOf[byte](), datatype.KeyOf[uint8](), datatype.KeyOf[struct{}](), func(b *procedure.Batch) {
	for ; b.Next < b.End; b.Next++ {
		b.Part[b.Args[b.Next]]++
	}
})

func TestAWorkerRunsOnlyTheProcedureThatIsMeant(t *testing.T) {
	r := newRig(t)
	mem := r.allocate(2)
	call := func(id procedure.ID, count uint64) {
		r.a.send(wire.Request{Op: wire.PartCall, Tail: wire.Tail{DataKey: uint64(mem)}, Procedure: id, Count: count, Payload: []byte{1, 1}})
	}
	call(procedure.ID{Name: increment.ID.Name + 1, Types: increment.ID.Types}, 2)
	assert.Equal(t, "has none of that name", string(r.a.take(wire.Failed).Data))
	call(procedure.ID{Name: increment.ID.Name, Types: increment.ID.Types + 1}, 2)
	assert.Equal(t, "has it with other types, as func([]uint8, int, uint8) struct {}", string(r.a.take(wire.Failed).Data))
	for _, count := range []uint64{1, 3, math.MaxUint64} {
		call(increment.ID, count)
		assert.Equal(t, btl.ErrProtocol, r.a.take(wire.Failed).Status.Err())
	}
	call(increment.ID, 2)
	r.a.send(mem.get(2))
	assert.Equal(t, []byte{0, 2}, r.a.take(wire.Result).Data)
}

func TestAnInitiatorKeepsOthersOffAPartUntilItsCallEnds(t *testing.T) {
	for _, c := range []struct {
		want string
		end  func(r *rig, mem part)
	}{
		{"ab", func(r *rig, mem part) { r.a.send(mem.put(1, "b")) }},
		{"a-", func(r *rig, _ part) { r.a.flush() }},
		{"a-", func(r *rig, _ part) { r.a.die() }},
	} {
		r := newRig(t)
		mem := r.allocate(2)
		r.a.send(mem.put(0, "--"), flagged(mem.put(0, "a"), wire.More))
		r.a.sync()
		r.b.send(mem.get(2))
		r.holds("queued requests", 1)
		c.end(r, mem)
		assert.Equal(t, c.want, string(r.b.take(wire.Result).Data))
	}
}

func TestResultsWaitForAnInitiatorThatDoesNotTakeThem(t *testing.T) {
	const size, count = 64 << 10, 1000
	r := newRig(t)
	mem := r.allocate(size)
	r.a.stall()
	for range count {
		r.a.send(mem.get(size))
	}
	r.a.send(mem.put(0, "late"))
	// What the sockets hold has been executed, and the rest waits as requests, which are small.
	require.Eventually(t, func() bool { return r.worker.Held()["queued requests"]+int(r.executed("get")) == count+1 }, patience, patience/1e4)
	assert.Less(t, int(r.executed("get")), count/2)
	r.b.send(mem.get(4))
	assert.Equal(t, make([]byte, 4), r.b.take(wire.Result).Data, "another initiator is served meanwhile")
	r.a.resume()
	for range count {
		require.Len(t, r.a.take(wire.Result).Data, size)
	}
	assert.Empty(t, r.a.flush())
}

func TestAClientsDeathFreesItsParts(t *testing.T) {
	r := newRigWith(t, settings.Values{settings.DPUMemory: "100"})
	mem := r.allocate(60)
	body, err := r.start(wire.Command{Type: wire.PartAllocate, Length: 41}).wait()
	assert.Error(t, err)
	assert.Contains(t, string(body), "needs 41 bytes here, but 100 are allowed and other parts hold 60")
	r.a.send(flagged(mem.put(0, "a"), wire.More))
	r.holds("resident bytes", 60)
	r.client.die()
	r.holds("resident bytes", 0)
	r.b.send(mem.get(1))
	assert.Equal(t, btl.ErrPeerFailed, r.b.take(wire.Failed).Status.Err())
	assert.Empty(t, r.worker.Held())
}
