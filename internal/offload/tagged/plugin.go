// Package tagged is the worker's plugin for tagged messages. Workers match and move the messages between themselves,
// while their clients compute. Package offload installs it, and it builds on packages worker and pml.
//
// A client has mailboxes. Each is a pml context of its worker, together with the memory that is mapped for it. A
// message starts with a head, which is matched in the mailbox. Its data follows either inline or as a worker.Transfer.
package tagged

import (
	"cmp"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

type plugin struct {
	*worker.Worker
	mailboxes map[uint64]*mailbox
	// met holds the workers that have been sent this one's address.
	met map[btl.PeerID]bool
	// nextPiece is the first tag that no transfer from this worker has used.
	nextPiece uint64
}

type mailbox struct {
	p    *plugin
	id   uint64
	peer btl.PeerID
	// operations has the sends and receives under way, by the number of their command.
	operations map[uint64]*operation
	mappings   pool.Table[*mapping]
	// closed, once set, is called when the last operation has ended. inUse is the first error of the unmappings that
	// closing has caused.
	closed func(inUse error)
	inUse  error
}

type mapping struct {
	worker.Memory
	users int
	// unmapped, once set, is called when the last user has gone.
	unmapped func(inUse error)
}

// Install adds the plugin to a worker.
func Install(w *worker.Worker) {
	w.Register(wire.PluginTag, &plugin{Worker: w, mailboxes: map[uint64]*mailbox{}, met: map[btl.PeerID]bool{}})
}

func answer(call worker.Call, n *wire.TagNotification, err error) {
	n.Status = wire.UCXStatus(err)
	call.Answer(err, n.Append(nil))
}

func (p *plugin) Command(call worker.Call, body []byte) {
	cmd, err := wire.ParseTagCommand(body)
	n := &wire.TagNotification{Type: cmd.Type, Context: cmd.Context}
	var m *mailbox
	if err == nil {
		m, err = p.mailbox(call)
	}
	if err == nil {
		err = m.start(call, &cmd, n)
	}
	if err != nil {
		answer(call, n, err)
	}
	p.Process.Engine.Push()
}

// mailbox returns the mailbox that a command names. Its first command opens it.
func (p *plugin) mailbox(call worker.Call) (*mailbox, error) {
	if !wire.Owns(call.From, call.Client) {
		return nil, wire.ErrUnknownClient
	}
	if err := p.Messages.Context(wire.MailboxContext(call.Client)).Revoked(0); err != nil {
		return nil, err
	}
	m := p.mailboxes[call.Client]
	if m == nil {
		m = &mailbox{p: p, id: call.Client, peer: call.From, operations: map[uint64]*operation{}}
		p.mailboxes[m.id] = m
	}
	return m, nil
}

// start starts a command. If it returns nil, the command is answered now or later.
func (m *mailbox) start(call worker.Call, cmd *wire.TagCommand, n *wire.TagNotification) error {
	done := func(err error) { answer(call, n, err) }
	switch cmd.Type {
	case wire.TagSend, wire.TagReceive:
		return m.startOperation(call, cmd, n)
	case wire.MemoryUnmap:
		return m.unmap(cmd.Mapping, done)
	case wire.MailboxClose:
		m.close(done)
		return nil
	case wire.MemoryMap:
		memory, err := m.p.Import(m.peer, cmd.Buffer, cmd.Count, cmd.Key, cmd.Handle)
		if err != nil {
			return err
		}
		n.Mapping = m.mappings.Add(&mapping{Memory: memory})
	case wire.TagCancel:
		if op := m.operations[cmd.Request]; op != nil {
			op.cancel()
		}
	}
	done(nil)
	return nil
}

func (m *mailbox) unmap(id uint64, done func(inUse error)) error {
	mem, ok := m.mappings.Remove(id)
	if !ok {
		return wire.ErrUnknownRegion
	}
	mem.unmapped = done
	mem.closeIfDue()
	return nil
}

func (mem *mapping) closeIfDue() {
	if mem.unmapped != nil && mem.users == 0 {
		mem.unmapped(mem.Close())
	}
}

// close keeps the mailbox's context, revoked, so that late senders are refused rather than left waiting.
func (m *mailbox) close(done func(inUse error)) {
	m.p.Messages.Context(wire.MailboxContext(m.id)).Revoke(0, btl.ErrClosed)
	for _, op := range m.operations {
		op.cancel()
	}
	for id := range m.mappings.All() {
		_ = m.unmap(id, func(inUse error) { m.inUse = cmp.Or(m.inUse, inUse) }) // the id is known
	}
	m.closed = done
	m.closeIfDue()
}

func (m *mailbox) closeIfDue() {
	if m.closed != nil && len(m.operations) == 0 {
		delete(m.p.mailboxes, m.id)
		m.closed(m.inUse)
	}
}

func (p *plugin) PeerFailed(peer btl.PeerID, _ error) {
	for _, m := range p.mailboxes {
		if m.closed == nil && (peer == bml.Everyone || m.peer == peer) {
			m.close(func(error) {})
		}
	}
}

func (p *plugin) Held(held map[string]int) {
	for _, m := range p.mailboxes {
		held["mailboxes"]++
		held["mappings"] += m.mappings.Len()
		held["tagged operations"] += len(m.operations)
	}
}

// span returns the buffer that a command names, and its mapping unless it is inline.
func (m *mailbox) span(cmd *wire.TagCommand) (worker.Span, *mapping, error) {
	if cmd.Mapping == 0 {
		if cmd.Count > wire.MaxInline {
			return worker.Span{}, nil, fmt.Errorf("%w: an inline buffer of %d bytes", btl.ErrRange, cmd.Count)
		}
		return worker.Span{Len: int(cmd.Count)}, nil, nil
	}
	mem, ok := m.mappings.Get(cmd.Mapping)
	if !ok {
		return worker.Span{}, nil, wire.ErrUnknownRegion
	}
	offset, err := mem.Offset(cmd.Buffer, int(cmd.Count))
	return worker.Span{Memory: &mem.Memory, Offset: offset, Len: int(cmd.Count)}, mem, err
}
