package dpu

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Map lets the worker send from and receive into any part of buf by itself.
// A buffer that is not mapped travels inline, and may have 16 KiB at most.
func Map[T any](ctx context.Context, w *Worker, buf []T) error {
	return wrap.Op("Map", withBytes(w, buf, func(d *client.Domain, b []byte) error { return d.Map(ctx, b) }))
}

// Unmap undoes Map of the same slice. It waits for the messages that use it.
// If ctx ends first, buf is in use until those are done.
func Unmap[T any](ctx context.Context, w *Worker, buf []T) error {
	return wrap.Op("Unmap", withBytes(w, buf, func(d *client.Domain, b []byte) error { return d.Unmap(ctx, b) }))
}

// A Request is a send or a receive that the worker is carrying out. Errors surface in Wait.
// The zero Request has finished.
type Request struct {
	w *Worker
	r *client.Request
	// err is why the request never started.
	err error
	// elementSize is 0 for a send, whose destination is rank.
	rank, elementSize int
}

// A Status describes a finished request.
type Status struct {
	// Context is the value given to Isend or Irecv.
	Context uint64
	// Tag is the sender's, and Count the number of elements stored. Both are 0 for a send.
	Tag   uint64
	Count int
}

// noRank is mpi.NoRank. This package cannot import mpi, which imports it.
const noRank = -1

// Isend has the worker send buf to a rank. Messages from one rank to another are matched in order.
// A mapped buffer is in use until the request is done, which is only after a receive has matched it.
// With mpi.NoRank as dst it does nothing. context is any number, and comes back in the [Status].
func Isend[T any](w *Worker, buf []T, dst int, tag, context uint64) Request {
	if dst == noRank {
		return Request{}
	}
	req := Request{w: w, rank: dst}
	req.err = withBytes(w, buf, func(d *client.Domain, b []byte) (err error) {
		req.r, err = d.Send(b, dst, tag, context)
		return err
	})
	return req
}

// Irecv has the worker receive, from any rank, a message whose tag agrees with
// the given one in every bit of mask. To tell senders apart, put the rank in the tag.
// context is as in [Isend].
func Irecv[T any](w *Worker, buf []T, tag, mask, context uint64) Request {
	req := Request{w: w, elementSize: max(raw.Size[T](), 1)}
	req.err = withBytes(w, buf, func(d *client.Domain, b []byte) (err error) {
		req.r, err = d.Receive(b, tag, mask, context)
		return err
	})
	return req
}

// Test reports whether the request has finished, so that Wait would return at once.
func (r Request) Test() bool {
	done := true
	if r.r != nil {
		_ = r.w.locked(func(*client.Domain) error { // a request that has started has a worker
			done = r.r.Done()
			return nil
		})
	}
	return done
}

// Wait returns the request's result, and may be called repeatedly. After mpi.ErrTruncated the buffer holds the start of
// the message.
//
// If ctx ends before the message has been matched, the request is cancelled and consumes nothing. If it ends after the
// match, Wait keeps waiting and returns the real result.
func (r Request) Wait(ctx context.Context) (Status, error) {
	var n wire.TagNotification
	err := r.err
	if r.r != nil {
		err = r.w.locked(func(*client.Domain) (err error) {
			n, err = r.r.Wait(ctx)
			return err
		})
	}
	if r.elementSize == 0 {
		return Status{Context: n.Context}, wrap.Rank("Isend to", r.rank, err)
	}
	return Status{n.Context, n.Tag, int(n.Count) / r.elementSize}, wrap.Op("Irecv", err)
}
