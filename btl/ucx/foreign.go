//go:build ucx && cgo && linux

package ucx

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

const (
	// commonHeader is the part of a request's header that says what it is. Alone it
	// is no valid request, so delivering just that much has the request refused.
	commonHeader = 16
	// maxForeignPayload bounds one request, and maxForeignBacklog the bytes being fetched or waiting behind those.
	maxForeignPayload = 64 << 20
	maxForeignBacklog = 4 * maxForeignPayload
	// maxReplies bounds the replies that UCX holds for one initiator.
	maxReplies = 1024
)

// A foreignPeer is the endpoint for a program that speaks the upstream RDMO protocol with plain UCX.
// It has no token: UCX's reply endpoint tells its requests from those of strangers.
type foreignPeer struct {
	conn       *conn
	wellFormed func(header []byte) bool
	// requests holds a request whose payload is being fetched, and those behind it.
	requests pool.Queue[*foreignBuffer]
	backlog  int

	reserved []byte
	replies  int
}

// A foreignBuffer is Go memory lent to UCX: a request, or a reply.
type foreignBuffer struct {
	f      *foreignPeer
	bytes  []byte
	pinner runtime.Pinner
	hold   hold
	// lent says that UCX has the bytes.
	lent, reply bool
}

// AdmitForeign makes the UCP worker at the address known as the given peer. Its messages on id 0 arrive
// with the tag RDMO, header and payload joined if wellFormed accepts the header, and RDMOReply goes back.
func (m *module) AdmitForeign(peer btl.PeerID, ucpAddress []byte, wellFormed func(header []byte) bool) error {
	if !isWorkerAddress(ucpAddress) {
		return errors.New("not the address of a process, nor that of a UCP worker in version 1 of its format")
	}
	c := m.conn(peer)
	if err := c.attach(ucpAddress); err != nil {
		delete(m.conns, peer)
		return fmt.Errorf("connect to the UCP worker: %w", err)
	}
	c.foreign = &foreignPeer{conn: c, wellFormed: wellFormed}
	return nil
}

// ForeignAddress returns the UCP worker's address within that of a module.
func (*module) ForeignAddress(of []byte) []byte {
	if !address(of).complete() {
		return nil
	}
	return address(of).ucp()
}

func (m *module) receiveForeign(e *event, cargo []byte) {
	c := m.byEndpoint[e.endpoint()]
	heard := c != nil && c.foreign != nil && !c.discarding && !m.closed
	if heard && c.foreign.accept(e, cargo) {
		return
	}
	if e.kind == foreignAnnounced {
		m.worker.decline(payloadHandle(e.id))
	}
	if heard {
		c.foreign.enqueue(cargo[:min(e.header, commonHeader)])
	}
}

// accept takes a request, unless it is to be refused.
func (f *foreignPeer) accept(e *event, cargo []byte) bool {
	if !f.wellFormed(cargo[:e.header]) || uint64(e.size) > maxForeignPayload || f.backlog+int(e.size) > maxForeignBacklog {
		return false
	}
	if e.kind == foreignArrived {
		f.enqueue(cargo)
		return true
	}
	p := &foreignBuffer{f: f, bytes: make([]byte, e.header+e.size)}
	copy(p.bytes, cargo)
	f.hold(p)
	m, id := f.conn.m, p.lend()
	payload := p.bytes[e.header:]
	if len(payload) > maxCopied {
		p.hold, _ = m.pins.make(payload) // or else it is copied
	}
	m.started(id, m.worker.fetch(payloadHandle(e.id), payload, p.hold.memHandle(), id))
	return true
}

func (f *foreignPeer) enqueue(msg []byte) {
	if f.requests.Len() == 0 {
		f.deliver(msg)
	} else {
		f.hold(&foreignBuffer{bytes: slices.Clone(msg)})
	}
}

func (f *foreignPeer) hold(p *foreignBuffer) {
	f.requests.Push(p)
	f.backlog += len(p.bytes)
}

func (f *foreignPeer) deliver(msg []byte) {
	if c := f.conn; !c.discarding {
		if err := c.m.cfg.Router.Deliver(c.peer, tags.RDMO, msg); err != nil {
			c.disconnect(err)
		}
	}
}

func (p *foreignBuffer) lend() uint64 {
	p.lent = true
	p.pinner.Pin(&p.bytes[0])
	return p.f.conn.m.begin(p.f.conn, p)
}

func (p *foreignBuffer) Complete(err error) {
	f := p.f
	f.conn.m.pins.release(p.hold)
	p.pinner.Unpin()
	p.lent = false
	if p.reply {
		f.replies--
		return
	}
	f.conn.discarding = f.conn.discarding || err != nil
	for f.requests.Len() > 0 && !(*f.requests.Front()).lent {
		msg := f.requests.Pop().bytes
		f.backlog -= len(msg)
		f.deliver(msg)
	}
}

func (f *foreignPeer) Reserve(n int) []byte {
	if f.replies >= maxReplies {
		return nil
	}
	f.reserved = make([]byte, n)
	return f.reserved
}

// Commit sends a reply as a header. The initiator would understand nothing else.
func (f *foreignPeer) Commit(tag btl.Tag) {
	if tag != tags.RDMOReply || len(f.reserved) == 0 || f.conn.err != nil {
		return
	}
	f.replies++
	p := &foreignBuffer{f: f, bytes: f.reserved, reply: true}
	m, id := f.conn.m, p.lend()
	m.started(id, m.worker.sendHeader(f.conn.ep, p.bytes, id))
}
