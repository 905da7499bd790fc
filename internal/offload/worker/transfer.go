package worker

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/pml"
)

// lanes is how many pieces of a transfer are under way at once. For memory that is not mapped each lane needs a buffer,
// so there is only one if the worker's budget is short.
const lanes = 2

// A Span is a range of a client's memory.
type Span struct {
	*Memory
	Offset, Len int
}

// A Transfer moves a message between a span and a peer, in the pieces of wire.Piece. Where those are tagged messages, each
// side goes through all of them even after a failure, so that the other never waits for ever.
type Transfer struct {
	Span
	Peer btl.PeerID
	// The first piece is the message with the given tag in Context; the tags of the others follow.
	Context, Tag uint64
	// Active, if not nil, is received in their place, and the pieces are its parts. The transfer ends it.
	Active *pml.Incoming
	// Size is the message's. What exceeds a receiver's span is dropped.
	Size int
	// Done is called once: when the span is no longer needed, or holds the data.
	Done func(error)

	w *Worker
	// next is the index of the next piece, and lanes the number of lanes that have not ended.
	next, lanes int
	err         error
}

// Send starts sending a span.
func (w *Worker) Send(t *Transfer) { t.start(w, t.sendNext) }

// Receive starts receiving into a span.
func (w *Worker) Receive(t *Transfer) {
	if t.Active != nil && t.Mapped != nil {
		t.w, t.lanes, t.next = w, 1, wire.Pieces(t.Size)
		t.receive(piece{offset: t.Offset, size: t.Size, bytes: t.Mapped[t.Offset:][:t.Len]})
		return
	}
	t.start(w, t.receiveNext)
}

func (t *Transfer) start(w *Worker, step func()) {
	t.w, t.lanes = w, lanes
	if t.Mapped == nil && !w.Budget.Allows(lanes*wire.PieceSize, 0) {
		t.lanes = 1
	}
	for range t.lanes {
		step()
	}
	w.Process.Engine.Push()
}

// A piece is the part of a span that one message carries.
type piece struct {
	tag          uint64
	offset, size int
	// bytes is the span's own memory if that is mapped, and otherwise lies in staged.
	bytes  []byte
	staged *pool.Buffer
}

// take returns the next piece, or else ends the caller's lane.
func (t *Transfer) take() (p piece, ok bool) {
	if t.next == wire.Pieces(t.Size) || t.Active != nil && t.err != nil || t.w.Process.Peer(t.Peer).Err() != nil {
		if t.next < wire.Pieces(t.Size) {
			t.fail(t.w.Process.Peer(t.Peer).Err())
		}
		t.lanes--
		if t.lanes == 0 {
			if t.Active != nil {
				t.Active.Close()
			}
			t.Done(t.err)
		}
		return p, false
	}
	start, end := wire.Piece(t.next, t.Size)
	p = piece{tag: t.Tag + uint64(t.next), offset: t.Offset + start, size: end - start}
	t.next++
	switch n := min(end, t.Len) - start; {
	case n <= 0 || t.err != nil:
	case t.Mapped != nil:
		p.bytes = t.Mapped[p.offset:][:n]
	default:
		p.staged = pool.NewBuffer(n)
		p.bytes = p.staged.Bytes
		t.w.Budget.Add(cap(p.bytes))
	}
	return p, true
}

func (t *Transfer) fail(err error) { t.err = cmp.Or(t.err, err) }

// then returns the completion that ends a piece and has its lane go on.
func (t *Transfer) then(p piece, step func()) progress.CompletionFunc {
	return func(err error) {
		t.fail(err)
		// A lost peer may still access the piece, in which case its memory must be neither reused nor unmapped.
		inUse := errors.Is(err, btl.ErrMemoryInUse)
		if p.staged != nil {
			t.w.Budget.Add(-cap(p.staged.Bytes))
		}
		switch {
		case inUse && p.staged == nil:
			t.markInUse(t.w.Process)
		case !inUse && p.staged != nil:
			p.staged.Free()
		}
		step()
		t.w.Process.Engine.Push()
	}
}

func (t *Transfer) sendNext() {
	p, ok := t.take()
	switch {
	case !ok:
	case p.staged == nil:
		t.send(p)
	default:
		t.Get(p.bytes, p.offset, progress.CompletionFunc(func(err error) {
			t.fail(err)
			if err != nil {
				p.bytes = nil // an empty piece tells the receiver of the failure
			}
			if errors.Is(err, btl.ErrMemoryInUse) { // the get may still fill it
				t.w.Budget.Add(-cap(p.staged.Bytes))
				p.staged = nil
			}
			t.send(p)
			t.w.Process.Engine.Push()
		}))
	}
}

func (t *Transfer) send(p piece) {
	done := t.then(p, t.sendNext)
	r, err := t.w.Messages.Context(t.Context).SendSync(t.Peer, pml.Envelope{Source: int32(t.w.Process.Self), Tag: p.tag}, p.bytes)
	if err != nil {
		done(err)
		return
	}
	r.Notify(progress.CompletionFunc(func(err error) {
		r.Free()
		done(err)
	}))
}

var errSenderFailed = fmt.Errorf("%w: the sender's memory could not be read", btl.ErrPeerFailed)

func (t *Transfer) receiveNext() {
	if p, ok := t.take(); ok {
		t.receive(p)
	}
}

// request asks the peer for a piece.
func (t *Transfer) request(p piece) *pml.Request {
	switch {
	case t.Active == nil:
		return t.w.Messages.Context(t.Context).Receive(t.Peer, pml.Pattern{Source: int32(t.Peer), Tag: p.tag}, p.bytes)
	case p.size == t.Size:
		return t.Active.Receive(p.bytes)
	case t.next == wire.Pieces(t.Size):
		defer t.Active.Close() // the sender need not wait until the last parts have been stored
	}
	return t.Active.ReceivePart(p.offset-t.Offset, p.bytes)
}

func (t *Transfer) receive(p piece) {
	done, r := t.then(p, t.receiveNext), t.request(p)
	r.Notify(progress.CompletionFunc(func(error) {
		status, err := r.Result()
		r.Free()
		switch {
		case err != nil && !errors.Is(err, pml.ErrTruncated):
			done(err)
		case status.Size != p.size:
			done(errSenderFailed)
		case p.staged == nil:
			done(nil)
		default:
			// Flushing each piece keeps a slow client from falling behind.
			t.w.Store(t.Memory, p.bytes, p.offset, done)
		}
	}))
}
