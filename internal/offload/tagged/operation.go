package tagged

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/pml"
)

// headSize is the size of a head's two words: the size of the message, and the tag of its transfer's first piece. If
// that tag is 0, the data follows in the head.
const headSize = 16

// An operation is a send or a receive.
type operation struct {
	m    *mailbox
	call worker.Call
	n    *wire.TagNotification
	span worker.Span
	// mapping is nil for an inline buffer.
	mapping *mapping
	// head is the request for the head, until that is done.
	head *pml.Request
}

func (m *mailbox) startOperation(call worker.Call, cmd *wire.TagCommand, n *wire.TagNotification) (err error) {
	op := &operation{m: m, call: call, n: n}
	if op.span, op.mapping, err = m.span(cmd); err != nil {
		return err
	}
	if m.operations[call.Request] != nil {
		return fmt.Errorf("%w: request %d is under way already", btl.ErrProtocol, call.Request)
	}
	if cmd.Type == wire.TagSend && (cmd.Worker > math.MaxInt32 || m.p.Process.AddressOf(btl.PeerID(cmd.Worker)) == nil) {
		return fmt.Errorf("worker %d is %w", cmd.Worker, btl.ErrUnreachable)
	}
	m.operations[call.Request] = op
	if op.mapping != nil {
		op.mapping.users++
	}
	if cmd.Type == wire.TagSend {
		op.send(cmd)
	} else {
		op.receive(cmd)
	}
	return nil
}

func (op *operation) cancel() {
	if op.head != nil {
		op.head.Cancel(wire.ErrCancelled)
	}
}

// await calls next with the outcome of the head's request.
func (op *operation) await(head *pml.Request, next func(pml.Status, error)) {
	op.head = head
	head.Notify(progress.CompletionFunc(func(error) {
		status, err := head.Result()
		head.Free()
		op.head = nil
		next(status, err)
	}))
}

func (op *operation) send(cmd *wire.TagCommand) {
	p, to := op.m.p, btl.PeerID(cmd.Worker)
	if !p.met[to] { // without this worker's address, the other could not answer
		p.met[to] = true
		p.Process.Peer(to).Send(tags.WorkerCommand, wire.Introduce(p.Process.Address()))
	}
	mailbox := p.Messages.Context(wire.MailboxContext(cmd.Mailbox))
	finish := func(err error) { op.finish(to, "tag send", op.span.Len, err) }
	// A transfer starts only after its head has been matched, so until then it can be cancelled.
	send, first := mailbox.Send, uint64(0)
	if op.mapping != nil {
		send, first = mailbox.SendSync, p.nextPiece+1
		p.nextPiece += uint64(wire.Pieces(op.span.Len))
	}
	head := binary.LittleEndian.AppendUint64(make([]byte, 0, headSize+len(cmd.Data)), cmd.Count)
	head = append(binary.LittleEndian.AppendUint64(head, first), cmd.Data...)
	request, err := send(to, pml.Envelope{Source: int32(p.Process.Self), Tag: cmd.Tag}, head)
	if request == nil {
		finish(err)
		return
	}
	op.await(request, func(_ pml.Status, err error) {
		if err != nil && !errors.Is(err, wire.ErrCancelled) && !errors.Is(err, btl.ErrPeerFailed) {
			err = btl.ErrClosed // a receiver refuses a message only if its mailbox is closed
		}
		if err != nil || first == 0 {
			finish(err)
			return
		}
		p.Send(&worker.Transfer{Span: op.span, Peer: to, Context: wire.PieceContext, Tag: first, Size: op.span.Len, Done: finish})
	})
}

func (op *operation) receive(cmd *wire.TagCommand) {
	var head []byte
	pattern := pml.Pattern{Source: pml.AnySource, Tag: cmd.Tag, Ignore: ^cmd.Mask}
	request := op.m.p.Messages.Context(wire.MailboxContext(op.m.id)).ReceiveInto(pml.NoPeer, pattern, func(size int) []byte {
		head = make([]byte, min(size, headSize+wire.MaxInline))
		return head
	})
	op.await(request, func(status pml.Status, err error) {
		if err != nil {
			op.finish(op.m.peer, "", 0, err)
			return
		}
		op.n.Tag = status.Tag
		op.matched(btl.PeerID(status.Source), head)
	})
}

// matched stores the message that a head stands for.
func (op *operation) matched(from btl.PeerID, head []byte) {
	size, first, err := parseHead(head)
	if err != nil {
		op.finish(from, "", 0, err)
		return
	}
	op.span.Len = min(op.span.Len, size)
	var inline []byte
	if op.mapping == nil {
		inline = make([]byte, op.span.Len)
		op.span.Memory = worker.Scratch(inline)
	}
	stored := func(err error) {
		if err == nil {
			op.n.Count, op.n.Data = uint64(op.span.Len), inline
			if size > op.span.Len {
				err = pml.ErrTruncated
			}
		}
		op.finish(from, "tag receive", op.span.Len, err)
	}
	if first != 0 {
		op.m.p.Receive(&worker.Transfer{Span: op.span, Peer: from, Context: wire.PieceContext, Tag: first, Size: size, Done: stored})
		return
	}
	op.m.p.Store(op.span.Memory, head[headSize:][:op.span.Len], op.span.Offset, progress.CompletionFunc(stored))
}

func parseHead(head []byte) (size int, first uint64, err error) {
	if len(head) >= headSize {
		size, first = int(binary.LittleEndian.Uint64(head)), binary.LittleEndian.Uint64(head[8:])
		if size >= 0 && (first != 0 || size == len(head)-headSize) {
			return size, first, nil
		}
	}
	return 0, 0, fmt.Errorf("%w: a message's head of %d bytes", btl.ErrProtocol, len(head))
}

func (op *operation) finish(peer btl.PeerID, name string, size int, err error) {
	m := op.m
	if err == nil {
		m.p.Executed.Counter(m.p.Process.Peer(peer).TransportName(), name, "").Add(1, size)
	}
	answer(op.call, op.n, op.forClient(err))
	delete(m.operations, op.call.Request)
	if op.mapping != nil {
		op.mapping.users--
		op.mapping.closeIfDue()
	}
	m.closeIfDue()
}

// forClient makes a failure say btl.ErrMemoryInUse only if it is the client's memory, not a buffer of the worker's,
// that a lost peer may still access.
func (op *operation) forClient(err error) error {
	switch {
	case err != nil && op.mapping != nil && op.mapping.InUse:
		return errors.Join(err, btl.ErrMemoryInUse)
	case errors.Is(err, btl.ErrMemoryInUse):
		return btl.ErrPeerFailed
	}
	return err
}
