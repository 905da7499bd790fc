package mpi

import (
	"context"
	"fmt"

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
	return peerError("Send to", dst, c.send(ctx, raw.Bytes(buf), datatype.KeyOf[T](), dst, tag, standardSend))
}

// Ssend is a [Send] that returns only once a receive has matched the message, however small.
func Ssend[T any](ctx context.Context, c *Comm, buf []T, dst, tag int) error {
	return peerError("Ssend to", dst, c.send(ctx, raw.Bytes(buf), datatype.KeyOf[T](), dst, tag, syncSend))
}

// Recv waits for a message from the rank src with a tag, and stores it in buf.
// src may be AnySource and tag AnyTag. The message must be made of the same scalars as buf,
// unless either is of bytes; otherwise the error is [ErrType].
func Recv[T any](ctx context.Context, c *Comm, buf []T, src, tag int) (Status, error) {
	return c.recv(ctx, raw.Bytes(buf), datatype.KeyOf[T](), src, tag)
}

// Isend starts a Send. buf must stay unchanged until the request has been waited for.
func Isend[T any](c *Comm, buf []T, dst, tag int) Request {
	return c.isend(raw.Bytes(buf), datatype.KeyOf[T](), dst, tag, standardSend)
}

// Issend starts an Ssend. buf must stay unchanged until the request has been waited for.
func Issend[T any](c *Comm, buf []T, dst, tag int) Request {
	return c.isend(raw.Bytes(buf), datatype.KeyOf[T](), dst, tag, syncSend)
}

// Irecv starts a Recv. buf must be left alone until the request has been waited for.
func Irecv[T any](c *Comm, buf []T, src, tag int) Request {
	return c.irecv(raw.Bytes(buf), datatype.KeyOf[T](), src, tag)
}

// The four methods below do the work of the calls above. They are not generic, because generic code is compiled in
// its caller's package, where this library's helpers are not inlined. Each first tests for the usual arguments with
// inlined code, and runs the full checks, which find the error or the wildcard, only if that test fails.

func (c *Comm) send(ctx context.Context, data []byte, key datatype.Key, dst, tag int, mode sendMode) error {
	t := key.Cached()
	peer := c.usualPeer(t, dst, tag)
	if peer < 0 || (!progress.Endless(ctx) && progress.Err(ctx) != nil) {
		var err error
		t, peer, err = c.checkSend(key, dst, tag)
		if err != nil || dst == NoRank {
			return err
		}
		if err := progress.Err(ctx); err != nil {
			return err
		}
	}
	engine := c.core().Owner().Engine
	engine.Lock()
	if mode == standardSend && c.core().Messages().TrySend(peer, c.envelope(t.Scalars, tag), data) {
		engine.Push()
		engine.Unlock()
		return nil
	}
	r, err := c.startSend(peer, c.envelope(t.Scalars, tag), data, mode)
	if r != nil {
		_, err = r.Wait(ctx, r.Generation())
	} else {
		engine.Push()
	}
	engine.Unlock()
	return err
}

func (c *Comm) isend(data []byte, key datatype.Key, dst, tag int, mode sendMode) Request {
	t := key.Cached()
	peer := c.usualPeer(t, dst, tag)
	if peer < 0 {
		var err error
		t, peer, err = c.checkSend(key, dst, tag)
		if err != nil {
			return failedRequest(mode.op(), dst, err)
		}
		if dst == NoRank {
			return Request{call: sendCall(mode, dst)}
		}
	}
	engine := c.core().Owner().Engine
	engine.Lock()
	if mode == standardSend && c.core().Messages().TrySend(peer, c.envelope(t.Scalars, tag), data) {
		ticket := c.core().Messages().IssueSend(peer, dst, tag, len(data))
		engine.PushSoon()
		engine.Unlock()
		return Request{rank: c.core().Owner(), generation: uint64(ticket), call: sendCall(standardSend, dst)}
	}
	r, err := c.startSend(peer, c.envelope(t.Scalars, tag), data, mode)
	req := Request{rank: c.core().Owner(), pending: r, call: sendCall(mode, dst)}
	if err == nil {
		req.generation = uint64(c.core().Messages().Issue(r, pml.SendRequest, peer, dst, tag, len(data)))
	}
	if r != nil {
		req.generation = r.Generation()
	}
	engine.PushSoon()
	engine.Unlock()
	if err != nil {
		return failedRequest(mode.op(), dst, err)
	}
	return req
}

func (c *Comm) recv(ctx context.Context, buf []byte, key datatype.Key, src, tag int) (Status, error) {
	t := key.Cached()
	peer := c.usualPeer(t, src, tag)
	usual := peer >= 0 && (progress.Endless(ctx) || progress.Err(ctx) == nil)
	var pattern pml.Pattern
	if usual {
		pattern = exactPattern(t, src, tag)
	} else {
		var err error
		t, peer, pattern, err = c.checkRecv(key, src, tag)
		if err == nil && src == NoRank {
			return noStatus, nil
		}
		if err == nil {
			err = progress.Err(ctx)
		}
		if err != nil {
			return Status{}, peerError("Recv from", src, err)
		}
	}
	engine := c.core().Owner().Engine
	engine.Lock()
	r := c.core().Messages().Receive(peer, pattern, buf)
	// Without wildcards, the status of a message that fills buf is known before the message comes.
	filled := Status{Source: src, Tag: tag, Count: len(buf) / t.Size}
	generation := r.Generation()
	if usual && r.WaitOnce(ctx) && r.FreeIfFilled(generation) {
		engine.Unlock()
		return filled, nil
	}
	s, err := r.Wait(ctx, generation)
	engine.Unlock()
	status, err := statusOf(s, t.Size, err)
	return status, peerError("Recv from", src, err)
}

func (c *Comm) irecv(buf []byte, key datatype.Key, src, tag int) Request {
	t := key.Cached()
	peer := c.usualPeer(t, src, tag)
	var pattern pml.Pattern
	if peer >= 0 {
		pattern = exactPattern(t, src, tag)
	} else {
		var err error
		t, peer, pattern, err = c.checkRecv(key, src, tag)
		if err != nil {
			return failedRequest("Irecv from", src, err)
		}
		if src == NoRank {
			return Request{call: call{peer: NoRank}}
		}
	}
	rank := c.core().Owner()
	engine := rank.Engine
	engine.Lock()
	r := c.core().Messages().Receive(peer, pattern, buf)
	r.IssueReceive()
	generation := r.Generation()
	engine.Unlock()
	return Request{rank, r, generation, call{int32(t.Size), int32(src)}}
}

// startSend returns no request for a message that has left at once. The caller holds the lock.
func (c *Comm) startSend(to btl.PeerID, e pml.Envelope, data []byte, mode sendMode) (*pml.Request, error) {
	if mode == syncSend {
		return c.core().Messages().SendSync(to, e, data)
	}
	return c.core().Messages().Send(to, e, data)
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
