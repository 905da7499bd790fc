package mpi

import (
	"context"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/pml"
)

// The calls here do the usual case of their namesakes, and decline any other, errors included.
// They are not generic, because generic code is compiled in its caller's package, where the
// helpers below are not inlined; typeID is the raw.TypeID of the elements.

// quickPeer returns the process of a rank, or -1 unless the arguments are in order.
func (c *Comm) quickPeer(t *datatype.Type, rank, tag int) btl.PeerID {
	if c != nil && tag >= 0 && t != nil {
		return c.core().Peer(rank)
	}
	return -1
}

func (c *Comm) envelope(typ datatype.Scalars, tag int) pml.Envelope {
	return pml.Envelope{Source: int32(c.core().Rank()), Tag: uint64(tag), Signature: uint64(typ)}
}

func (c *Comm) quickSend(ctx context.Context, data []byte, typeID uintptr, dst, tag int) bool {
	t := datatype.Accepted(typeID)
	peer := c.quickPeer(t, dst, tag)
	if peer < 0 || (!progress.Endless(ctx) && progress.Err(ctx) != nil) {
		return false
	}
	engine := c.core().Owner().Engine
	engine.Lock()
	ok := c.core().Messages().TrySend(peer, c.envelope(t.Scalars, tag), data)
	if ok {
		engine.Push()
	}
	engine.Unlock()
	return ok
}

// quickIsend, like quickIrecv, declines by returning the zero Request.
func (c *Comm) quickIsend(data []byte, typeID uintptr, dst, tag int) (r Request) {
	t := datatype.Accepted(typeID)
	peer := c.quickPeer(t, dst, tag)
	if peer < 0 {
		return r
	}
	engine := c.core().Owner().Engine
	engine.Lock()
	if c.core().Messages().TrySend(peer, c.envelope(t.Scalars, tag), data) {
		engine.PushSoon()
		r = Request{rank: c.core().Owner(), call: call{plainSend, int32(dst)}}
	}
	engine.Unlock()
	return r
}

func (c *Comm) quickIrecv(buf []byte, typeID uintptr, elemSize, src, tag int) Request {
	t := datatype.Accepted(typeID)
	peer := c.quickPeer(t, src, tag)
	if peer < 0 {
		return Request{}
	}
	rank := c.core().Owner()
	engine := rank.Engine
	engine.Lock()
	r := c.core().Messages().Receive(peer, pml.Pattern{Source: int32(src), Tag: uint64(tag), Type: t.Scalars}, buf)
	generation := r.Generation()
	engine.Unlock()
	return Request{rank, r, generation, call{int32(elemSize), int32(src)}}
}

// quickRecv declines by returning false, and then has done nothing.
func (c *Comm) quickRecv(ctx context.Context, buf []byte, typeID uintptr, elemSize, src, tag int) (Status, bool, error) {
	t := datatype.Accepted(typeID)
	peer := c.quickPeer(t, src, tag)
	if peer < 0 || (!progress.Endless(ctx) && progress.Err(ctx) != nil) {
		return Status{}, false, nil
	}
	engine := c.core().Owner().Engine
	engine.Lock()
	r := c.core().Messages().Receive(peer, pml.Pattern{Source: int32(src), Tag: uint64(tag), Type: t.Scalars}, buf)
	full := Status{Source: src, Tag: tag, Count: len(buf) / elemSize}
	generation := r.Generation()
	if r.WaitOnce(ctx) && r.FreeIfFilled(generation) {
		engine.Unlock()
		return full, true, nil
	}
	s, err := r.Wait(ctx, generation)
	engine.Unlock()
	status, err := statusOf(s, elemSize, err)
	return status, true, peerError("Recv from", src, err)
}
