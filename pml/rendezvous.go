package pml

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/internal/bml/link"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
)

// putPiece is how much the sender puts before it acknowledges.
const putPiece = 8 << 20

var (
	errRejected = errors.New("the receiver's communicator is closed or has failed")
	errAborted  = errors.New("the transfer failed on the other side")
)

// rendezvous is the state of a request that moves its data after matching.
type rendezvous struct {
	// id names the request in layer.transfers, and remoteID its counterpart at the peer.
	id, remoteID uint64
	how          protocols.Protocol
	// busy says that the transport holds buf, for a get, a put or a stream.
	busy, flushing bool
	// inParts says that the receiver of a send has asked for a part. Each is a send of its own, and parts counts those
	// under way.
	inParts bool
	parts   int32
	// length is what the two sides agreed to move, and moved how much of it has arrived.
	length, moved int
	registered    btl.Registration
	remote        *amrdma.Remote
	// partOf is not nil for a receive of the part of a message that begins at offset.
	partOf *Incoming
	offset int
	// cancelled is the cause given to Cancel. failure is the error that will end the transfer once it is not busy.
	cancelled, failure error
}

// register registers the buffer for the peer's get or put, and returns its key or nil.
func (r *Request) register(p *peer, buf []byte) []byte {
	registered, err := p.link.Transport.Register(btl.Memory{Bytes: buf, For: &p.link.Peer})
	if err != nil {
		return nil
	}
	r.registered = registered
	return registered.Key()
}

// resolveRemote resolves the key to the peer's buffer, and reports whether to use the given protocol. An emulated get
// or put is slower than the pipeline, so it is used only if the settings force it.
func (r *Request) resolveRemote(p *peer, how protocols.Protocol, key []byte) bool {
	if len(key) == 0 || p.link.Err() != nil {
		return false
	}
	if p.forced != how && p.link.Prefetch(key) != nil {
		return false // a handler must not wait for the peer's answer, which will serve a later message
	}
	resolved, err := p.link.Transport.Resolve(p.link.Peer, key)
	if err != nil {
		return false
	}
	remote := resolved.(*amrdma.Remote)
	put, get, _ := remote.Support()
	if p.forced != how && (how == protocols.Get && get != btl.Native || how == protocols.Put && put != btl.Native) {
		remote.Close()
		return false
	}
	r.remote, r.how = remote, how
	return true
}

// announce sends the RTS of a tagged message.
func (r *Request) announce(p *peer, how terms) {
	putEnvelope(r.beginReady(p, taggedOpcode, uint8(how), envelopeSize), r.context.id, r.Envelope)
	p.link.End(tags.ReadyToSend)
}

// beginReady begins the RTS of a send. The caller fills in the header that it returns, and ends the message.
func (r *Request) beginReady(p *peer, op opcode, detail uint8, headerSize int) (header []byte) {
	r.state, r.id = announced, r.layer.transfers.Add(r)
	var key []byte
	switch {
	case p.link.Err() != nil:
	case r.staging != nil:
		key = r.keyForGet(p)
	case p.offersGet(r.size):
		key = r.register(p, r.buf)
	}
	return putReady(p.link.Begin(readySize+len(key)+headerSize), r.id, r.size, op, detail, key)
}

// takeAnnounced answers the RTS that a receive has matched.
func (r *Request) takeAnnounced(from btl.PeerID, e Envelope, size int, remoteID uint64, key []byte) {
	r.match(from, e, size)
	r.fetch(remoteID, key)
}

// fetch starts moving the data of a receive, given the id and the key in its RTS.
func (r *Request) fetch(remoteID uint64, key []byte) {
	l := r.layer
	p := l.connected(r.peer)
	r.state, r.id, r.remoteID, r.length = moving, l.transfers.Add(r), remoteID, min(r.size, len(r.buf))
	switch {
	case p.link.Err() != nil:
		r.end(p.link.Err())
	case r.length == 0:
		r.conclude(ackToSend, nil)
	case r.staging != nil:
		r.fetchToDevice(p, key)
	case r.choosesGet(p, key) && r.resolveRemote(p, protocols.Get, key):
		r.get()
	case p.table().Fallback.For(r.length) == protocols.Put:
		r.askForData(r.register(p, r.buf[:r.length]))
	default:
		r.askForData(nil)
	}
}

func (r *Request) get() {
	engine := r.layer.process.Engine
	r.busy = true
	r.remote.Get(r.buf[:r.length], r.offset, (*transfer)(r))
	engine.Push()
}

// askForData sends the RTR.
func (r *Request) askForData(key []byte) {
	kind := readyToReceive
	if r.partOf != nil {
		kind = readyForPart
	}
	distances := r.layer.connected(r.peer).link.Distances(r.buf[:r.length])
	r.layer.control(r.peer, control{kind: kind, to: r.remoteID, from: r.id, offset: r.offset, length: r.length, distances: distances, key: key})
}

// conclude ends the transfer, and tells the peer by an ATS or an abort. The sender of a part hears only of the whole message.
func (r *Request) conclude(kind controlKind, err error) {
	if r.partOf == nil {
		r.layer.control(r.peer, control{kind: kind, to: r.remoteID, length: r.length})
	}
	r.end(err)
}

// transmit answers an RTR, and counts that as some number of messages.
func (r *Request) transmit(c *control, messages int) {
	p := r.layer.connected(r.peer)
	r.state, r.remoteID, r.length, r.busy = moving, c.from, c.length, true
	if r.staging != nil {
		r.transmitFromDevice(p, c, messages)
		return
	}
	if r.resolveRemote(p, protocols.Put, c.key) {
		p.sent[protocols.Put].Add(messages, r.length)
		r.remote.Locate(c.distances)
		r.remote.Put(r.nextPiece(), 0, (*transfer)(r))
		return
	}
	r.how = protocols.Pipeline
	p.sent[protocols.Pipeline].Add(messages, r.length)
	p.link.Stream(link.Transfer{Tag: tags.Data, ID: r.remoteID, Data: r.buf[:r.length], To: c.distances, Done: (*transfer)(r)})
}

// transmitPart answers an RTR for a part. Even if that fails, the send goes on until its receiver ends it, so that no later
// RTR is left without an answer.
func (r *Request) transmitPart(c *control) {
	messages := 1
	if r.inParts {
		messages = 0
	}
	r.state, r.inParts, r.parts = moving, true, r.parts+1
	part := r.layer.unmatchedRequest(r.peer, r.buf[c.offset:][:c.length])
	part.sending, part.id = true, r.layer.transfers.Add(part)
	if r.staging != nil {
		part.staging = r.staging.forPart()
	}
	part.Notify(progress.CompletionFunc(func(err error) {
		part.Free()
		r.parts, r.err = r.parts-1, keepInUse(cmp.Or(r.err, err), err)
		if r.failure != nil {
			r.abandon(r.failure)
		}
	}))
	part.transmit(c, messages)
}

func (r *Request) nextPiece() []byte { return r.buf[r.moved:min(r.moved+putPiece, r.length)] }

// A transfer is a request in the role of the btl.Completion of its own gets, puts and streams.
type transfer Request

func (t *transfer) Complete(err error) {
	r := (*Request)(t)
	r.busy = false
	switch {
	case r.failure != nil:
		r.end(keepInUse(r.failure, err))
	case err != nil && r.how == protocols.Get && r.layer.connected(r.peer).singleCopy && !errors.Is(err, btl.ErrKeyRevoked):
		r.fallBack()
	case err != nil:
		r.conclude(abort, err)
	case r.how == protocols.Get:
		r.conclude(ackToSend, nil)
	case r.how == protocols.Put:
		r.continuePut()
	default:
		r.end(nil)
	}
}

// fallBack asks for the data by pipeline after a single copy has failed. The kernel may have begun to deny those, and it
// cannot reach all kinds of memory. If the sender has died instead, the transport is about to report that.
func (r *Request) fallBack() {
	r.how = protocols.Pipeline
	if r.staging != nil {
		r.fetchToDevice(r.layer.connected(r.peer), nil)
		return
	}
	r.askForData(nil)
}

// continuePut flushes the piece just put, or acknowledges the piece just flushed and puts the next.
func (r *Request) continuePut() {
	r.flushing = !r.flushing
	if r.flushing {
		r.busy = true
		r.remote.Flush((*transfer)(r))
		return
	}
	n := len(r.nextPiece())
	r.layer.control(r.peer, control{kind: ackToPut, to: r.remoteID, offset: r.moved, length: n})
	r.moved += n
	if r.moved == r.length {
		r.end(nil)
		return
	}
	r.busy = true
	r.remote.Put(r.nextPiece(), r.moved, (*transfer)(r))
}

// arrived records that the next n bytes of a receive have been stored, and ends the receive after the last.
func (r *Request) arrived(offset, n int) error {
	if r.sending || r.busy || offset != r.moved || n > r.length-r.moved {
		return fmt.Errorf("%w: %d bytes at offset %d that no receive asked for", btl.ErrProtocol, n, offset)
	}
	r.moved += n
	if r.moved == r.length {
		r.end(nil)
	}
	return nil
}

// abandon ends the transfer with err as soon as the transport lets go of the buffer.
func (r *Request) abandon(err error) {
	r.failure = err
	if r.staging != nil && r.staging.request != nil {
		r.staging.stop(err)
	} else if !r.busy && r.parts == 0 {
		r.end(keepInUse(err, r.err))
	}
}

// keepInUse returns cause, joined with btl.ErrMemoryInUse if that would be lost with the error that cause replaces.
func keepInUse(cause, replaced error) error {
	if errors.Is(replaced, btl.ErrMemoryInUse) && !errors.Is(cause, btl.ErrMemoryInUse) {
		return errors.Join(cause, btl.ErrMemoryInUse)
	}
	return cause
}

func (r *Request) end(err error) {
	r.layer.transfers.Remove(r.id)
	if r.timed {
		r.timed = false
		r.layer.peer(r.peer).contests.forSize(r.length).end(clock(), r.length)
	}
	if r.partOf != nil {
		r.partOf.partEnded(r, err)
	}
	registered, remote := r.registered, r.remote
	r.rendezvous = rendezvous{}
	if remote != nil {
		remote.Close()
	}
	switch {
	case registered == nil:
		r.finish(err)
	case err == nil:
		registered.Close()
		r.finish(nil)
	default:
		r.reclaim(registered.(btl.Revoker), err)
	}
}

// reclaim fails the request, but only once the peer can no longer reach its buffer. A peer that has been declared
// failed may still be running, in the middle of a copy.
func (r *Request) reclaim(registered btl.Revoker, cause error) {
	r.state = moving // which Cancel leaves alone
	registered.Revoke(progress.CompletionFunc(func(inUse error) {
		if inUse != nil {
			cause = errors.Join(cause, inUse)
		}
		r.finish(cause)
	}))
}

// dataPlacer receives pipelined data.
type dataPlacer struct{ l *Layer }

func (d dataPlacer) Place(p btl.Piece) []byte {
	r := d.l.transferWith(p.From, p.ID)
	if r == nil || r.sending || r.staging != nil || btl.CheckRange(int(p.Offset), p.Size, r.length) != nil {
		return nil
	}
	return r.buf[p.Offset:][:p.Size]
}

func (d dataPlacer) Placed(p btl.Piece) error {
	if r := d.l.transferWith(p.From, p.ID); r != nil {
		if r.staging != nil {
			r.staging.missed = true
		}
		return r.arrived(int(p.Offset), p.Size)
	}
	return nil
}
