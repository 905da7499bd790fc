package pml

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// MaxHeader bounds the header of an active message, so that its RTS fits any transport.
const MaxHeader = btl.MinMessage - readySize - btl.MaxTransportKey

// ErrDeclined means that the receiver of an active message has turned it down, and taken none of its data.
var ErrDeclined = errors.New("the receiver declined the message")

var errWithdrawn = errors.New("the sender withdrew the message")

// A Handler takes the active messages with one id that come by rendezvous. It is called in order with the sender's other
// messages, and header is only lent. Now or later it must end m, even if the sender has died meanwhile, unless it returns an
// error. That means that the sender broke the protocol.
type Handler func(m *Incoming, header []byte) error

type activeMessages struct {
	handlers map[btl.Tag]Handler
	// undecided has the messages that their senders can still withdraw.
	undecided map[origin]*Incoming
}

// An origin names a message by its sender, and the sender's id for it.
type origin struct {
	peer btl.PeerID
	id   uint64
}

// HandleActive installs the handler for an id, on a process that has not started.
func (l *Layer) HandleActive(id btl.Tag, h Handler) {
	if l.handlers == nil {
		l.handlers, l.undecided = map[btl.Tag]Handler{}, map[origin]*Incoming{}
	}
	l.handlers[id] = h
}

// SendActive starts an active message by rendezvous. It copies header, which has at most MaxHeader bytes. data must stay
// unchanged until the request is done, which Cancel hastens only if the receiver has not begun to take the data. The caller
// must then have the engine push.
func (l *Layer) SendActive(to btl.PeerID, id btl.Tag, header, data []byte) *Request {
	raw.RaceSync()
	p, r := l.connected(to), l.unmatchedRequest(to, data)
	r.sending, r.staging = true, l.stagingFor(data)
	switch {
	case len(header) > MaxHeader:
		r.finish(fmt.Errorf("%w: a header of %d bytes", btl.ErrRange, len(header)))
	case p.link.Err() != nil:
		r.finish(p.link.Err())
	default:
		copy(r.beginReady(p, activeOpcode, uint8(id), len(header)), header)
		p.link.End(tags.ReadyToSend)
	}
	return r
}

// unmatchedRequest returns a request for buf that belongs to no context.
func (l *Layer) unmatchedRequest(peer btl.PeerID, buf []byte) *Request {
	r := l.requests.Get()
	r.layer, r.context, r.Envelope, r.peer, r.buf, r.size = l, nil, Envelope{}, peer, buf, len(buf)
	return r
}

// An Incoming is an active message whose data is still with its sender. Receive, Close or Decline ends it.
type Incoming struct {
	layer *Layer
	origin
	size int
	key  []byte
	// ended, if not nil, is why no more can be received.
	ended error
	// parts counts those under way, and got the bytes that gets have read, of which the sender knows nothing.
	parts, got int
	// begun says that a part has been asked for, and failed that one has not come.
	begun, failed bool
	// staged says that the message is on its way to a device. Then it may be a tagged one too.
	staged bool
}

func (l *Layer) handleActive(from btl.PeerID, rts *ready) error {
	handler, at := l.handlers[btl.Tag(rts.detail)], origin{from, rts.id}
	if handler == nil || l.undecided[at] != nil {
		return fmt.Errorf("%w: an active message with id %#x that is unknown, or announced twice", btl.ErrProtocol, rts.detail)
	}
	m := &Incoming{layer: l, origin: at, size: rts.size, key: slices.Clone(rts.key)}
	l.undecided[at] = m
	err := handler(m, rts.header)
	if err != nil {
		delete(l.undecided, at)
	}
	return err
}

// withdrawActive drops an active message, unless its receiver has decided on it.
func (l *Layer) withdrawActive(at origin) {
	if m := l.undecided[at]; m != nil {
		m.end(errWithdrawn)
		m.answer(withdrawn)
	}
}

// From returns the sender.
func (m *Incoming) From() btl.PeerID { return m.peer }

// Size returns the length of the data.
func (m *Incoming) Size() int { return m.size }

// Withdrawn reports whether the sender has cancelled the message. It can until the first receive.
func (m *Incoming) Withdrawn() bool { return errors.Is(m.ended, errWithdrawn) }

// Receive takes the message as a tagged receive would, and ends it. It cannot follow ReceivePart.
func (m *Incoming) Receive(buf []byte) *Request {
	r := m.layer.unmatchedRequest(m.peer, buf)
	switch {
	case m.ended != nil:
		r.finish(m.ended)
	case m.begun:
		r.finish(errors.New("the message is being received in parts"))
	default:
		m.end(btl.ErrClosed)
		r.size, r.staging = m.size, m.layer.stagingFor(buf)
		r.fetch(m.id, m.key)
	}
	return r
}

// ReceivePart fills buf, which is host memory, with the data from an offset on. Parts may be asked for in any order, and
// several at a time.
func (m *Incoming) ReceivePart(offset int, buf []byte) *Request {
	r := m.layer.unmatchedRequest(m.peer, buf)
	switch err := cmp.Or(btl.CheckRange(offset, len(buf), m.size), stage.Refuse(buf)); {
	case m.ended != nil:
		r.finish(m.ended)
	case err != nil:
		r.finish(err)
	default:
		m.fetchPart(r, offset)
	}
	return r
}

func (m *Incoming) fetchPart(r *Request, offset int) {
	delete(m.layer.undecided, m.origin)
	m.begun, m.parts = true, m.parts+1
	r.partOf, r.offset = m, offset
	r.fetch(m.id, m.key)
}

// Close ends the message, however much of it has been taken. Once the parts under way have come, the send is done: without an
// error, unless one of the parts has failed. For a message that has ended, Close does nothing.
func (m *Incoming) Close() {
	if m.ended == nil {
		m.end(btl.ErrClosed)
		m.release()
	}
}

// Decline is Close, except that the send fails with ErrDeclined if no part has been asked for.
func (m *Incoming) Decline() {
	if m.ended == nil && !m.begun {
		m.end(btl.ErrClosed)
		m.answer(declined)
	}
	m.Close()
}

func (m *Incoming) end(why error) {
	m.ended = why
	delete(m.layer.undecided, m.origin)
}

// partEnded takes note of a part, to which no more will be written for this message.
func (m *Incoming) partEnded(r *Request, err error) {
	m.parts, m.failed = m.parts-1, m.failed || err != nil
	if r.how == protocols.Get {
		m.got += min(r.length, m.size-m.got)
	}
	m.release()
}

// release lets the sender go, if nothing more is wanted of it.
func (m *Incoming) release() {
	switch {
	case m.ended == nil || m.parts > 0:
	case m.failed:
		m.answer(abort)
	default:
		m.answer(ackToSend)
	}
}

func (m *Incoming) answer(kind controlKind) {
	if m.layer.process.Lost(m.peer) == nil {
		m.layer.control(m.peer, control{kind: kind, to: m.id, length: m.got})
	}
}
