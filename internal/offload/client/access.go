package client

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/procedure"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// All that an origin does to a resident part goes through one stream, and so takes effect in order.
//
// An Access is one call's requests. They enter the outbox together and borrow the caller's buffers, so starting one
// never waits and copies nothing. All but the last are marked wire.More, which keeps other origins off the part between.

// An Access is under construction, until Start.
type Access struct {
	s    *Stream
	done btl.Completion
	span Span
}

// A Span is an access's requests, by their places among all that the stream has had.
type Span struct{ first, end int }

// Len returns the number of requests.
func (sp Span) Len() int { return sp.end - sp.first }

// Access begins an access, each of whose requests will complete done. The lock has to stay held until Start.
func (s *Stream) Access(done btl.Completion) (Access, error) {
	if s.err == nil {
		s.sendScatters()
	}
	next := s.forgotten + s.requests.Len()
	return Access{s, done, Span{next, next}}, s.err
}

// Start sends the requests as the window allows. None has completed when it returns.
func (a *Access) Start() Span {
	if s := a.s; a.span.Len() > 0 {
		s.requests.Items()[s.requests.Len()-1].Flags &^= wire.More
		s.pump()
	}
	return a.span
}

// StartIssued is Start for an access that the next flush has to cover, because its caller does not wait.
func (a *Access) StartIssued() Span {
	if a.span.Len() > 0 {
		a.s.issued()
	}
	return a.Start()
}

// add adds a request, whose results go to r.results if it has the flag for that.
func (a *Access) add(r *request) {
	if r.Op != wire.PartCall { // each call is an operation of its own, so other origins may come between
		r.Flags |= wire.More
	}
	r.done, r.borrows, r.expected = a.done, true, len(r.results)
	a.s.mark(r.Op, len(r.first)+r.expected)
	a.s.requests.Push(*r)
	a.s.addUnsent(r, 1)
	a.span.end++
}

// partPayload is the most that a request for a part, or its reply, can carry. No number is cut in two at that size.
func (s *Stream) partPayload() int { return (s.worker.MaxMessage() - wire.PartHeaderSize) &^ 15 }

// Update combines src into blocks of the part, and stores what they held in old. Both have the blocks back to back.
// src is nil under NoOp, and old may be nil otherwise.
func (a *Access) Update(u datatype.Update, b wire.Blocks, src, old []byte) {
	add := func(piece wire.Blocks) {
		n := piece.Bytes()
		r := request{Request: wire.Request{Op: wire.PartUpdate, Update: u, Blocks: piece}, first: src[:min(n, len(src))], results: old[:min(n, len(old))]}
		if len(old) > 0 {
			r.Flags = wire.WantResult
		}
		r.work.Add(1, n)
		src, old = src[len(r.first):], old[len(r.results):]
		a.add(&r)
	}
	most := a.s.partPayload()
	for i := 0; i < b.Count && b.Len > 0; i += max(most/b.Len, 1) {
		at := b.Offset + i*b.Stride
		if b.Len <= most {
			add(wire.Blocks{Offset: at, Len: b.Len, Stride: b.Stride, Count: min(most/b.Len, b.Count-i)})
			continue
		}
		for done := 0; done < b.Len; done += most {
			add(wire.Range(at+done, min(most, b.Len-done)))
		}
	}
}

// CompareSwap stores the second half of operands at an offset if the first half is there, and what was there in found.
func (a *Access) CompareSwap(at int, operands, found []byte) {
	u := datatype.Update{Op: datatype.Replace, Size: len(found)}
	r := request{Request: wire.Request{Op: wire.PartSwap, Flags: wire.WantResult, Update: u, Blocks: wire.Range(at, len(found))}, first: operands, results: found}
	r.work.Add(1, len(found))
	a.add(&r)
}

// Gather reads the elements with the given 64-bit indices into dst. u.Op is NoOp.
func (a *Access) Gather(u datatype.Update, dst, indices []byte) {
	const index = datatype.OffsetSize
	each := a.s.partPayload() / max(u.Size, index)
	for len(indices) > 0 {
		n := max(min(each, len(indices)/index), 1)
		if each == 0 {
			a.Update(u, wire.Range(int(datatype.Bits(indices[:index]))*u.Size, u.Size), nil, dst[:u.Size])
		} else {
			r := request{Request: wire.Request{Op: wire.PartGather, Flags: wire.WantResult, Update: u}, first: indices[:n*index], results: dst[:n*u.Size]}
			r.work.Add(1, n*u.Size)
			a.add(&r)
		}
		dst, indices = dst[n*u.Size:], indices[n*index:]
	}
}

// Calls is a number of calls of one procedure.
type Calls struct {
	Procedure *procedure.Procedure
	// From is the origin's rank in the window.
	From, Count int
}

func (c Calls) request(args []byte) request {
	r := request{Request: wire.Request{Op: wire.PartCall, Procedure: c.Procedure.ID, From: c.From, Count: uint64(c.Count)}, first: args, procedure: c.Procedure}
	r.work.Add(c.Count, len(args))
	return r
}

// Carries fails if the stream's transport is too narrow for a procedure, as only a program's own can be.
func (s *Stream) Carries(p *procedure.Procedure) error {
	if size := max(p.ArgSize, p.ResultSize); size > s.partPayload() {
		return fmt.Errorf("%v has values of %d bytes, and %s carries %d", p, size, s.worker.TransportName(), s.partPayload())
	}
	return nil
}

// Call runs a procedure, which the stream Carries, for each argument.
func (a *Access) Call(c Calls, args, results []byte) {
	p := c.Procedure
	each := min(a.s.partPayload()/max(p.ArgSize, p.ResultSize, 1), wire.MaxCalls)
	for first, total := 0, c.Count; first < total; first += each {
		c.Count = min(each, total-first)
		r := c.request(args[first*p.ArgSize:][:c.Count*p.ArgSize])
		r.Flags, r.results, r.firstCall = wire.WantResult, results[first*p.ResultSize:][:c.Count*p.ResultSize], first
		a.add(&r)
	}
}

// Fits reports whether Post takes n bytes.
func (s *Stream) Fits(n int) bool { return n <= s.partPayload() }

// Post combines src into the part at an offset, and returns once it has been copied.
func (s *Stream) Post(ctx context.Context, u datatype.Update, at int, src []byte) error {
	if err := s.awaitRoom(ctx); err != nil {
		return err
	}
	s.sendScatters()
	buffer := pool.Clone(src)
	r := request{Request: wire.Request{Op: wire.PartUpdate, Update: u, Blocks: wire.Range(at, len(src))}, first: buffer.Bytes, buffer: buffer}
	r.work.Add(1, len(src))
	s.submit(&r)
	s.hold()
	return nil
}

// Withdraw gives up what is left of an access, and returns the number of requests that will now not complete. Its
// buffers are not touched any more, but what is under way may still take effect, by the end of the next flush.
func (s *Stream) Withdraw(span Span) (count int) {
	if s.err != nil {
		return 0
	}
	for i := max(span.first-s.forgotten, 0); i < span.end-s.forgotten; i++ {
		if s.detach(i) != nil {
			count++
		}
	}
	if count > 0 {
		s.hold()
	}
	return count
}

// detach parts a request from its caller, if it has one, and returns what it would have completed. One that is under way
// gets a copy, which can be sent again. Any other keeps its place and does nothing, which ends a hold on the part.
func (s *Stream) detach(i int) btl.Completion {
	r := &s.requests.Items()[i]
	done := r.done
	switch {
	case done == nil:
	case i < s.sent:
		r.buffer = pool.Clone(r.first)
		r.first, r.results, r.done, r.borrows = r.buffer.Bytes, nil, nil, false
		s.in.held += r.memory()
	default:
		*r = request{Request: wire.Request{Op: wire.Nothing}, borrows: true}
	}
	return done
}

// failAccesses completes every access with the error that has ended the stream.
func (s *Stream) failAccesses() {
	for i := range s.requests.Len() {
		if done := s.detach(i); done != nil {
			done.Complete(s.err)
		}
	}
}
