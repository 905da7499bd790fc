package amrdma

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
)

// An operation awaits its target's reply. A flush has no kind.
type operation struct {
	remote *Remote
	kind   kind
	buf    []byte
	offset int
	old    *uint64
	// exposed is the registration of buf, for a reversed operation.
	exposed *region
	done    btl.Completion
}

// start records an operation as pending and returns its id.
func (r *Remote) start(op operation) uint64 {
	stored := r.m.opPool.Get()
	*stored, stored.remote = op, r
	return r.m.ops.Add(stored)
}

// pending returns the operation that a peer's message refers to, unless it has been cancelled.
func (m *Module) pending(from btl.PeerID, id uint64) *operation {
	if op, ok := m.ops.Get(id); ok && op.remote.peer.ID == from {
		return op
	}
	return nil
}

// handleReply handles a reply.
func (m *Module) handleReply(from btl.PeerID, msg []byte) error {
	if len(msg) < replySize {
		return fmt.Errorf("%w: one-sided reply of %d bytes", btl.ErrProtocol, len(msg))
	}
	id := binary.LittleEndian.Uint64(msg)
	op := m.pending(from, id)
	if op == nil {
		return nil
	}
	switch op.kind {
	case kindAtomic:
		*op.old = binary.LittleEndian.Uint64(msg[16:])
	case kindGet:
		copy(op.buf, msg[replySize:])
	}
	m.finish(id, errorOf(binary.LittleEndian.Uint64(msg[8:])))
	return nil
}

func (m *Module) finish(id uint64, err error) {
	stored, _ := m.ops.Remove(id)
	op := *stored
	*stored = operation{}
	m.opPool.Put(stored)
	switch {
	case op.exposed == nil:
		op.done.Complete(err)
	case err == nil:
		op.exposed.Close()
		op.endReversed(nil)
	default:
		op.exposed.Revoke(&failedReversal{op, err})
	}
}

// A failedReversal is a reversed operation whose target may still be moving the data.
type failedReversal struct {
	op  operation
	err error
}

func (f *failedReversal) Complete(inUse error) { f.op.endReversed(errors.Join(f.err, inUse)) }

func (op *operation) endReversed(err error) {
	r := op.remote
	retry := errors.Is(err, btl.ErrUnreachable) && r.peer.link.Err() == nil
	r.peer.noReverse = r.peer.noReverse || retry
	var flushes []btl.Completion
	if op.kind == kindPutByGet {
		r.reversedPuts--
		if r.reversedPuts == 0 {
			flushes, r.flushes = r.flushes, nil
		}
	}
	switch {
	case !retry:
		op.done.Complete(err)
	case op.kind == kindPutByGet:
		r.putByMessages(op.buf, op.offset, op.done)
	default:
		r.getByMessages(op.buf, op.offset, op.done)
	}
	for _, done := range flushes {
		r.flushMessages(done)
	}
}

// getOrigin receives the data of large gets. Such a get has no reply, and completes with its last byte.
type getOrigin struct{ m *Module }

func (g getOrigin) Place(p btl.Piece) []byte {
	op := g.m.pending(p.From, p.ID)
	if op == nil || op.kind != kindGet || btl.CheckRange(int(p.Offset), p.Size, len(op.buf)) != nil {
		return nil
	}
	return op.buf[p.Offset:][:p.Size]
}

func (g getOrigin) Placed(p btl.Piece) error {
	op := g.m.pending(p.From, p.ID)
	if op == nil {
		return nil
	}
	if g.Place(p) == nil {
		return fmt.Errorf("%w: data that no get asked for", btl.ErrProtocol)
	}
	if int(p.Offset)+p.Size == len(op.buf) {
		g.m.finish(p.ID, nil)
	}
	return nil
}
