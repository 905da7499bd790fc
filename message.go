package mpi

import (
	"context"
	"fmt"
	"math"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/pml"
)

const (
	// NoRank as a peer makes a call do nothing, so that rank-1 at an edge is harmless.
	NoRank = -1
	// AnySource as a receive's source matches every rank.
	AnySource = -2
	// AnyTag as a receive's tag matches every tag.
	AnyTag = -1
)

// Status describes a received message.
type Status struct {
	// Source is the sender's rank, and Tag the tag that it gave.
	Source, Tag int
	// Count is the number of elements stored.
	Count int
}

// Send sends buf to the rank dst with a tag, which must not be negative. It returns when
// buf may be reused: at once for a small message, and once it has been received for a large
// one. Messages between two ranks on one communicator do not overtake each other.
func Send[T any](ctx context.Context, c *Comm, buf []T, dst, tag int) error {
	if c.quickSend(ctx, raw.Bytes(buf), raw.TypeID[T](), dst, tag) {
		return nil
	}
	t, err := datatype.Of[T]()
	if err == nil {
		err = c.send(ctx, raw.Bytes(buf), t.Scalars, dst, tag, false)
	}
	return peerError("Send to", dst, err)
}

// Ssend is a [Send] that returns only once a receive has matched the message, however small.
func Ssend[T any](ctx context.Context, c *Comm, buf []T, dst, tag int) error {
	t, err := datatype.Of[T]()
	if err == nil {
		err = c.send(ctx, raw.Bytes(buf), t.Scalars, dst, tag, true)
	}
	return peerError("Ssend to", dst, err)
}

// Recv waits for a message from the rank src with a tag, and stores it in buf.
// src may be AnySource and tag AnyTag. The message must be made of the same scalars as buf,
// unless either is of bytes; otherwise the error is [ErrType].
func Recv[T any](ctx context.Context, c *Comm, buf []T, src, tag int) (Status, error) {
	if status, ok, err := c.quickRecv(ctx, raw.Bytes(buf), raw.TypeID[T](), raw.Size[T](), src, tag); ok {
		return status, err
	}
	t, err := datatype.Of[T]()
	var status Status
	if err == nil {
		status, err = c.receive(ctx, raw.Bytes(buf), t, src, tag)
	}
	return status, peerError("Recv from", src, err)
}

// Isend starts a Send. buf must stay unchanged until the request has been waited for.
func Isend[T any](c *Comm, buf []T, dst, tag int) Request {
	if r := c.quickIsend(raw.Bytes(buf), raw.TypeID[T](), dst, tag); r.rank != nil {
		return r
	}
	t, err := datatype.Of[T]()
	if err != nil {
		return failedRequest("Isend to", dst, err)
	}
	return c.isend(raw.Bytes(buf), t.Scalars, dst, tag, false)
}

// Issend starts an Ssend. buf must stay unchanged until the request has been waited for.
func Issend[T any](c *Comm, buf []T, dst, tag int) Request {
	t, err := datatype.Of[T]()
	if err != nil {
		return failedRequest("Issend to", dst, err)
	}
	return c.isend(raw.Bytes(buf), t.Scalars, dst, tag, true)
}

// Irecv starts a Recv. buf must be left alone until the request has been waited for.
func Irecv[T any](c *Comm, buf []T, src, tag int) Request {
	if r := c.quickIrecv(raw.Bytes(buf), raw.TypeID[T](), raw.Size[T](), src, tag); r.rank != nil {
		return r
	}
	t, err := datatype.Of[T]()
	if err != nil {
		return failedRequest("Irecv from", src, err)
	}
	return c.irecv(raw.Bytes(buf), t, src, tag)
}

func badTag(tag int) error { return fmt.Errorf("tag %d is negative", tag) }

// destination checks a send's arguments.
func (c *Comm) destination(typ datatype.Scalars, dst, tag int) (btl.PeerID, pml.Envelope, error) {
	switch {
	case !c.valid():
		return 0, pml.Envelope{}, errNilComm
	case tag < 0:
		return 0, pml.Envelope{}, badTag(tag)
	}
	peer, err := c.core().Member(dst)
	return peer, c.envelope(typ, tag), err
}

// origin checks a receive's arguments.
func (c *Comm) origin(t *datatype.Type, src, tag int) (peer btl.PeerID, p pml.Pattern, err error) {
	p = pml.Pattern{Source: int32(src), Tag: uint64(tag), Type: t.Scalars}
	switch {
	case !c.valid():
		return 0, p, errNilComm
	case tag == AnyTag:
		p.Tag, p.Ignore = 0, math.MaxUint64
	case tag < 0:
		return 0, p, badTag(tag)
	}
	if src == AnySource {
		p.Source = pml.AnySource
		return pml.NoPeer, p, nil
	}
	peer, err = c.core().Member(src)
	return peer, p, err
}

func (c *Comm) send(ctx context.Context, data []byte, typ datatype.Scalars, dst, tag int, sync bool) error {
	if dst == NoRank {
		return nil
	}
	peer, envelope, err := c.destination(typ, dst, tag)
	if err == nil {
		err = progress.Err(ctx)
	}
	if err != nil {
		return err
	}
	rank := c.core().Owner()
	rank.Engine.Lock()
	var r *pml.Request
	if sync {
		r, err = c.core().Messages().SendSync(peer, envelope, data)
	} else {
		r, err = c.core().Messages().Send(peer, envelope, data)
	}
	if r != nil {
		_, err = r.Wait(ctx, r.Generation())
	} else {
		rank.Engine.Push()
	}
	rank.Engine.Unlock()
	return err
}

func (c *Comm) receive(ctx context.Context, buf []byte, t *datatype.Type, src, tag int) (Status, error) {
	if src == NoRank {
		return noStatus, nil
	}
	peer, pattern, err := c.origin(t, src, tag)
	if err == nil {
		err = progress.Err(ctx)
	}
	if err != nil {
		return Status{}, err
	}
	rank := c.core().Owner()
	rank.Engine.Lock()
	r := c.core().Messages().Receive(peer, pattern, buf)
	status, err := r.Wait(ctx, r.Generation())
	rank.Engine.Unlock()
	return statusOf(status, t.Size, err)
}

// noStatus is the result of receiving from NoRank.
var noStatus = Status{Source: NoRank, Tag: AnyTag}

func statusOf(s pml.Status, elemSize int, err error) (Status, error) {
	if err != nil && s.Stored == s.Size {
		return Status{}, err
	}
	count := s.Stored / elemSize
	if err == nil && count*elemSize != s.Stored {
		err = fmt.Errorf("a message of %d bytes is not a whole number of %d-byte elements", s.Size, elemSize)
	}
	return Status{Source: int(s.Source), Tag: int(s.Tag), Count: count}, err
}

func (c *Comm) isend(data []byte, typ datatype.Scalars, dst, tag int, sync bool) Request {
	req, op := Request{call: call{plainSend, int32(dst)}}, "Isend to"
	if sync {
		req.call.elemSize, op = syncSend, "Issend to"
	}
	if dst == NoRank {
		return req
	}
	peer, envelope, err := c.destination(typ, dst, tag)
	if err != nil {
		return failedRequest(op, dst, err)
	}
	req.rank = c.core().Owner()
	req.rank.Engine.Lock()
	if sync {
		req.pending, err = c.core().Messages().SendSync(peer, envelope, data)
	} else {
		req.pending, err = c.core().Messages().Send(peer, envelope, data)
	}
	if req.pending != nil {
		req.generation = req.pending.Generation()
	}
	req.rank.Engine.PushSoon()
	req.rank.Engine.Unlock()
	if err != nil {
		return failedRequest(op, dst, err)
	}
	return req
}

func (c *Comm) irecv(buf []byte, t *datatype.Type, src, tag int) Request {
	if src == NoRank {
		return Request{call: call{peer: NoRank}}
	}
	peer, pattern, err := c.origin(t, src, tag)
	if err != nil {
		return failedRequest("Irecv from", src, err)
	}
	rank := c.core().Owner()
	rank.Engine.Lock()
	r := c.core().Messages().Receive(peer, pattern, buf)
	generation := r.Generation()
	rank.Engine.Unlock()
	return Request{rank, r, generation, call{int32(t.Size), int32(src)}}
}
