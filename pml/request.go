package pml

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// ErrTruncated means that a message was longer than the buffer that received it.
var ErrTruncated = errors.New("message truncated")

// ErrType means that a message had another element type than the buffer that was to receive it.
var ErrType = errors.New("wrong element type")

// errSpent means that a request has been waited for already.
var errSpent = errors.New("request already waited for")

type state uint8

const (
	// posted is a receive that no message has matched.
	posted state = iota + 1
	// announced is a send that the receiver has not answered.
	announced
	// moving is a matched rendezvous.
	moving
	// compound stands for an Operation that is under way.
	compound
	finished
	// delivered is finished for a plain eager receive that has succeeded, which recycle is enough to free.
	delivered
)

// A Request is a send or a receive in progress. The same type holds an unexpected message.
type Request struct {
	// Envelope is the message's, once a receive is matched.
	Envelope
	ignore uint64
	// want is a receive's Pattern.Type.
	want datatype.Scalars
	// next links the receives in matcher.posted.
	next *Request

	layer *Layer
	// context is nil for an active message, and for a part of any message.
	context *Context
	// peer is the other process, or NoPeer until a receive from AnySource has been matched.
	peer    btl.PeerID
	state   state
	sending bool
	// listed says that the request is in tickets.receives, and is kept when it is reused.
	listed bool
	// timed says that a contest is timing the transfer.
	timed bool
	buf   []byte
	// size is that of the whole message, however much of it fits buf.
	size int
	err  error

	// These two are kept when the request is reused, so that a stale handle can be recognised.
	signal     progress.Signal
	generation uint64

	// allocate, if not nil, provides buf once the size is known.
	allocate func(size int) []byte
	// notify, if not nil, is completed in place of waking a waiter.
	notify btl.Completion
	// staging is not nil if buf is a device's memory.
	staging *staging
	// operation is not nil in the state compound.
	operation Operation
	// place is what Mark was given.
	place int32
	// ticket is not zero from Issue until Redeem.
	ticket Ticket
	// held is the data of an unexpected eager message, or the key of an unexpected rendezvous.
	held *pool.Buffer

	links    [2]links
	sequence uint64
	rendezvous
	// unpacker, if not nil, is still to get the data of a receive.
	unpacker Unpacker
	// offer is not nil for an unexpected rendezvous whose data is to be fetched ahead of its receive.
	offer *offer
}

// NoPeer is the peer of a receive from AnySource.
const NoPeer btl.PeerID = -2

func (c *Context) newRequest(peer btl.PeerID) *Request {
	r := c.layer.requests.Get()
	r.layer, r.context, r.peer = c.layer, c, peer
	return r
}

func (r *Request) pattern() Pattern { return Pattern{Source: r.Source, Tag: r.Tag, Ignore: r.ignore} }

// Failed returns a request for an operation that never started. Only Result may be called on it, and returns err.
func Failed(err error) *Request { return &Request{state: finished, err: err} }

// Generation changes when the request is freed.
func (r *Request) Generation() uint64 { return r.generation }

// Peer returns the other process, or NoPeer.
func (r *Request) Peer() btl.PeerID { return r.peer }

// Done reports whether the request has its result.
func (r *Request) Done() bool { return r.state >= finished }

// A Status describes a received message. Like Envelope and Pattern it has at
// most four words, which is what the compiler keeps in registers.
type Status struct {
	Source int32
	Tag    uint64
	// Size is the length that was sent, and Stored what fitted the buffer.
	Size, Stored int
}

// Result returns the outcome of a request that is done.
func (r *Request) Result() (Status, error) {
	raw.RaceSync()
	return Status{r.Source, r.Tag, r.size, min(r.size, len(r.buf))}, r.err
}

// Free recycles a request that is done.
func (r *Request) Free() {
	if r.held != nil {
		r.held.Free()
	}
	r.sending, r.err, r.allocate, r.notify, r.staging, r.held, r.remoteID = false, nil, nil, nil, nil, nil, 0
	r.recycle()
}

// recycle is the part of Free that suffices for a request in the state delivered.
func (r *Request) recycle() {
	r.ignore, r.state, r.buf, r.size = 0, 0, nil, 0
	r.generation++
	r.layer.requests.Put(r)
}

// Notify completes done when the request finishes, or at once if it has. The caller then calls Result and Free, not
// Wait.
func (r *Request) Notify(done btl.Completion) {
	if r.Done() {
		done.Complete(r.err)
	} else {
		r.notify = done
	}
}

func (r *Request) finish(err error) {
	if err == nil {
		err = r.err // what match has found
	}
	if r.unpacker != nil {
		r.unpack(r.buf, err)
	}
	if err == nil && r.size > len(r.buf) {
		err = fmt.Errorf("%w: %d bytes were sent to a buffer of %d", ErrTruncated, r.size, len(r.buf))
	}
	r.state, r.err = finished, err
	if err != nil && r.ticket&maxTickets != 0 {
		r.layer.tickets.stubOf(r.ticket).Failed = true
	}
	r.signal.Broadcast()
	r.layer.Completed.Broadcast()
	if r.notify != nil {
		r.notify.Complete(err)
	}
}

// Cancel makes the request fail with cause if its message has not been matched, and otherwise does nothing. Only the
// receiver knows whether a send has been matched, so a cancelled send is done once the receiver has answered.
func (r *Request) Cancel(cause error) {
	switch {
	case r.state == posted:
		r.context.unpost(r)
		r.finish(cause)
	case r.state == announced && r.cancelled == nil:
		r.cancelled = cause
		r.askToWithdraw()
	case r.state == compound:
		r.operation.Cancel(cause)
	}
}

// Wait waits for the request of the given generation, cancelling it if ctx ends, and frees it.
func (r *Request) Wait(ctx context.Context, generation uint64) (Status, error) {
	return r.WaitAmong(ctx, generation, nil)
}

// WaitAmong is Wait for one of several requests: see progress.Engine.WaitAmong.
func (r *Request) WaitAmong(ctx context.Context, generation uint64, all func() fmt.Stringer) (Status, error) {
	if r.layer.trace != nil && r.peer != compoundPeer {
		r.traceWait(ctx, generation, all)
	}
	for r.generation == generation && !r.Done() {
		if err := r.layer.process.Engine.WaitAmong(ctx, &r.signal, r, all); err != nil && r.generation == generation {
			if errors.Is(err, btl.ErrClosed) && !r.Done() {
				return Status{}, err
			}
			r.Cancel(err)
			ctx = context.Background()
		}
	}
	if r.generation != generation {
		return Status{}, errSpent
	}
	status, err := r.Result()
	if r.state == delivered {
		r.recycle()
	} else {
		r.Free()
	}
	return status, err
}

// WaitOnce and FreeIfFilled are a fast path for Wait. WaitOnce waits until the request is first signalled, and reports
// whether FreeIfFilled is worth trying. Unless that succeeds, the caller must still call Wait.
func (r *Request) WaitOnce(ctx context.Context) bool {
	return r.Done() || r.layer.trace == nil && r.layer.process.Engine.Wait(ctx, &r.signal, r) == nil
}

// FreeIfFilled frees the request of the given generation if it is a receive that has filled its whole buffer without an
// error. It reports whether it did, and has then redeemed any ticket.
func (r *Request) FreeIfFilled(generation uint64) bool {
	if r.generation != generation || r.state != delivered || r.size != len(r.buf) || r.layer.trace != nil {
		return false
	}
	raw.RaceSync()
	r.layer.Redeem(r.ticket)
	r.ticket = 0
	r.recycle()
	return true
}
