package client

import (
	"context"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/offload/procedure"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/trace"
)

const (
	// maxWindow bounds the bytes that a stream has under way. It asks for credit after each quarter of its window.
	maxWindow = 512 << 10
	// requestCost is added to the bytes of each request, for its entry in a queue. It also keeps the requests under way
	// far fewer than their 16-bit numbers.
	requestCost = 384
)

// An outbox keeps a stream's requests until a reply has covered them, because a worker that is short of memory hands
// them back.
type outbox struct {
	// The first sent of the requests are under way.
	requests pool.Queue[request]
	sent     int
	// underWay is the size of those requests, and unasked that of the last ones, which no reply that is due will cover.
	underWay, unasked int
	// forgotten counts the requests that have been covered, and unsentBorrowers the unsent ones of accesses.
	forgotten, unsentBorrowers int
	// due counts the credits and flushes that the worker has yet to answer.
	due int
	// window is how much may be under way. At zero that is one request.
	window int
	// again says that the next request to be sent follows a SendAgain.
	again bool
	// noRoom says that the oldest request waits for the target's consumer.
	noRoom bool
}

// oldest returns the number of the first of the requests.
func (o *outbox) oldest() uint16 { return uint16(o.forgotten) }

// A request has the payload first and then second, which lie in buffer.
type request struct {
	wire.Request
	first, second []byte
	buffer        *pool.Buffer
	// work is what the request adds to the counters, which it does once.
	work trace.Count
	// large is not nil for a large append.
	large *largeAppend

	// done is nil unless the request belongs to an Access, which lends it first and results. It is completed with err.
	done    btl.Completion
	results []byte
	err     error
	// borrows says that the request takes none of the memory that the rank caps, since holding it back would free none.
	borrows bool
	// expected is the size of the results, which count against the window too.
	expected int
	// procedure is that of a call, and firstCall the index of its first argument among the caller's.
	procedure *procedure.Procedure
	firstCall int
}

func (r *request) size() int { return len(r.first) + len(r.second) + r.expected + requestCost }

func (r *request) memory() int {
	switch {
	case r.borrows:
		return 0
	case r.buffer == nil:
		return requestCost
	}
	return cap(r.buffer.Bytes) + requestCost
}

func (r *request) free() {
	if r.buffer != nil {
		r.buffer.Free()
	}
}

// compact moves the payload out of a buffer that is mostly empty.
func (r *request) compact() {
	size := len(r.first) + len(r.second)
	if r.buffer == nil || cap(r.buffer.Bytes) <= pool.BufferCost(size) {
		return
	}
	fitted := pool.NewBuffer(size)
	split := copy(fitted.Bytes, r.first)
	copy(fitted.Bytes[split:], r.second)
	r.free()
	r.first, r.second, r.buffer = fitted.Bytes[:split], fitted.Bytes[split:], fitted
}

// submit takes a request and its buffer.
func (s *Stream) submit(r *request) {
	r.Flags, s.once = r.Flags|s.always|s.once, 0
	if r.Op != wire.Flush {
		s.mark(r.Op, len(r.first)+len(r.second))
	}
	if s.requests.Len() == 0 && s.applyDirectly(r) {
		r.free()
		return
	}
	r.compact()
	s.requests.Push(*r)
	s.addUnsent(r, 1)
	s.pump()
}

func (s *Stream) mark(op wire.Op, bytes int) {
	if t := s.in.process.Engine.Trace; t != nil {
		t.Mark(trace.Event{Name: op.String(), Peer: int64(s.owner), Tag: trace.None, Bytes: int64(bytes)})
	}
}

// addUnsent accounts for a request that is not under way, or with a sign of -1 for one that has been so.
func (s *Stream) addUnsent(r *request, sign int) {
	switch {
	case r.borrows:
		s.unsentBorrowers += sign
	case s.unbounded:
		s.in.Throttle.add(sign * r.memory())
	default:
		s.in.held += sign * r.memory()
	}
}

// pump sends what the window has room for. A stream that expects no reply may always send, so that none waits for
// memory that another holds.
func (s *Stream) pump() {
	for s.sent < s.requests.Len() {
		r := &s.requests.Items()[s.sent]
		switch {
		case s.sent == 0 && !s.again && s.applyDirectly(r):
			s.addUnsent(r, -1)
			r.free()
			s.requests.Pop()
		case s.due == 0 || s.underWay < s.window && s.in.held < maxHeld:
			s.transmit(r)
		default:
			return
		}
	}
}

func (s *Stream) transmit(r *request) {
	s.addUnsent(r, -1)
	s.in.held += r.memory()
	r.Client, r.Stream, r.Number = s.target.Client, s.number, s.oldest()+uint16(s.sent)
	if s.number != 0 {
		r.Tail = s.target.Tail
	}
	r.Flags = r.Flags&^(wire.WantCredit|wire.Again) | wire.Numbered
	if s.again {
		r.Flags |= wire.Again
	}
	s.sent, s.underWay, s.unasked, s.again = s.sent+1, s.underWay+r.size(), s.unasked+r.size(), false
	// What no reply will cover stays for good, so it must leave half the rank's memory to the rest.
	awaited := r.done != nil && r.Flags&wire.More == 0
	if !r.answered() && (awaited || s.unasked >= s.window/4 || s.in.held >= maxHeld/2) {
		r.Flags |= wire.WantCredit
	}
	if r.answered() {
		s.due, s.unasked = s.due+1, 0
	}
	s.viaWorker, s.dropping = true, s.dropping && r.Flags&wire.Resume == 0
	r.countIn(s.counter(r))

	if r.large != nil && s.announce(r) {
		return
	}
	header := r.Op.HeaderSize()
	b := s.worker.Begin(header + len(r.first) + len(r.second))
	r.PutHeader(b)
	copy(b[header+copy(b[header:], r.first):], r.second)
	s.worker.End(tags.RDMO)
}

func (s *Stream) counter(r *request) *trace.Count {
	switch {
	case r.Op.ForPart():
		if name := r.Counted(); name != s.partCounted {
			s.partCounted, s.partCount = name, s.in.process.Issued.To(int(s.owner), s.worker.Transport.Name, name, "resident")
		}
		return s.partCount
	case r.Op == wire.Scatter || r.Op == wire.PackedScatter:
		return s.scatterCount
	}
	return s.appendCount
}

func (r *request) answered() bool {
	return r.Op == wire.Flush || r.Flags&(wire.WantCredit|wire.WantResult) != 0
}

func (r *request) countIn(c *trace.Count) {
	c.Add(int(r.work.Ops), int(r.work.Bytes))
	r.work = trace.Count{}
}

// forgetOldest drops a request that the worker has dealt with, and reports whether it had an answer.
func (s *Stream) forgetOldest() bool {
	r := s.requests.Pop()
	s.sent, s.forgotten, s.underWay = s.sent-1, s.forgotten+1, s.underWay-r.size()
	s.in.held -= r.memory()
	r.free()
	if r.done != nil {
		r.done.Complete(r.err)
	}
	return r.answered()
}

// acknowledge drops the requests that a credit or a flush's answer covers.
func (s *Stream) acknowledge() {
	if s.due == 0 {
		return
	}
	for answered := false; !answered; {
		answered = s.forgetOldest()
	}
	s.due--
	if s.shared == nil {
		s.window = min(2*s.window+minPack, maxWindow)
	}
}

// takeBack makes the requests from a number on unsent again. The window starts afresh, or the worker would be sent
// the same bytes over and over.
func (s *Stream) takeBack(number uint16) {
	for s.sent > 0 && s.oldest() != number {
		s.forgetOldest()
	}
	s.unsend()
	s.window, s.again = 0, true
}

func (s *Stream) unsend() {
	for i := range s.sent {
		r := &s.requests.Items()[i]
		s.in.held -= r.memory()
		s.addUnsent(r, 1)
	}
	s.sent, s.underWay, s.unasked, s.due = 0, 0, 0, 0
}

// dropUnsent drops the requests that are not under way, and with keepFlushes set all but the flushes among them.
func (s *Stream) dropUnsent(keepFlushes bool) {
	i := 0
	s.requests.DeleteFunc(func(r request) bool {
		if i++; i <= s.sent || keepFlushes && r.Op == wire.Flush {
			return false
		}
		s.addUnsent(&r, -1)
		r.free()
		s.dirty = true
		return true
	})
}

// awaitRoom waits until the stream may start another request. It releases the lock if it waits. Accesses do not
// count, because they join without waiting and so could keep it from ever ending.
func (s *Stream) awaitRoom(ctx context.Context) error {
	for s.err == nil && !s.unbounded && s.sent+s.unsentBorrowers < s.requests.Len() {
		if err := s.wait(ctx); err != nil {
			return err
		}
	}
	if s.err != nil {
		return s.err
	}
	return progress.Err(ctx)
}

// wait waits for a reply, and books the time.
func (s *Stream) wait(ctx context.Context) error {
	booked, start := &s.stall.Worker, time.Now()
	if s.noRoom {
		booked = &s.stall.Consumer
	}
	err := s.in.process.Engine.Wait(ctx, &s.replied, s)
	*booked += time.Since(start)
	return err
}
