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
	s        *Stream
	done     btl.Completion
	requests int
}

// Access begins an access, each of whose requests will complete done. The lock has to stay held until Start.
func (s *Stream) Access(done btl.Completion) (Access, error) {
	if s.err == nil {
		s.sendScatters()
	}
	return Access{s: s, done: done}, s.err
}

// Start sends the requests as the window allows, and returns their number. None has completed yet.
func (a *Access) Start() int {
	if s := a.s; a.requests > 0 {
		s.requests.Items()[s.requests.Len()-1].Flags &^= wire.More
		s.pump()
	}
	return a.requests
}

// add adds a request, whose results go to r.results if it has the flag for that.
func (a *Access) add(r *request) {
	if r.Op != wire.PartCall { // each call is an operation of its own, so other origins may come between
		r.Flags |= wire.More
	}
	r.done, r.expected = a.done, len(r.results)
	a.s.mark(r.Op, len(r.first)+r.expected)
	a.s.requests.Push(*r)
	a.s.addUnsent(r.memory())
	a.requests++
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

// Withdraw gives up the requests that would complete done, and returns their number. Their buffers are not touched any
// more, but those under way may still take effect.
func (s *Stream) Withdraw(done btl.Completion) int {
	count := s.detach(func(r *request) bool { return r.done == done })
	if count > 0 && s.err == nil {
		s.hold()
		s.StartFlush() // which also ends the origin's hold on the part
	}
	return count
}

// detach parts the chosen requests from their callers. Those under way stay, with a copy that can be sent again.
func (s *Stream) detach(chosen func(*request) bool) (count int) {
	for i := range s.sent {
		if r := &s.requests.Items()[i]; chosen(r) {
			s.in.held -= r.memory()
			r.buffer = pool.Clone(r.first)
			r.first, r.results, r.done = r.buffer.Bytes, nil, nil
			s.in.held += r.memory()
			count++
		}
	}
	i := 0
	return count + s.requests.DeleteFunc(func(r request) bool {
		if i++; i <= s.sent || !chosen(&r) {
			return false
		}
		s.addUnsent(-r.memory())
		return true
	})
}

// failAccesses completes every access with the error that has ended the stream.
func (s *Stream) failAccesses() {
	var waiting []btl.Completion
	s.detach(func(r *request) bool {
		if r.done != nil {
			waiting = append(waiting, r.done)
		}
		return r.done != nil
	})
	for _, done := range waiting {
		done.Complete(s.err)
	}
}
