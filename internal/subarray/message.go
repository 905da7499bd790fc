package subarray

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/pml"
)

// A Handle is a request, and the generation that it had when it was started. For a send that is done, Request is nil and
// Generation is its pml.Ticket.
type Handle struct {
	Request    *pml.Request
	Generation uint64
}

func handleOf(r *pml.Request) Handle {
	if r == nil {
		return Handle{}
	}
	return Handle{r, r.Generation()}
}

// A message is the send or receive of one box.
type message struct {
	layout
	array []byte
	// buffer is nil if the box is contiguous, or is packed straight into the transport's memory.
	buffer *pool.Buffer
	// transfer moves buffer, and request stands for it, until the buffer has been unpacked and freed.
	transfer, request *pml.Request
}

var messages = sync.Pool{New: func() any { return new(message) }}

func newMessage(array []byte, b Box, elemSize int) (*message, error) {
	m := messages.Get().(*message)
	m.set(b, elemSize)
	m.array = array
	if device.Any() && !m.contiguous() {
		if err := stage.Refuse(array); err != nil {
			m.free()
			return nil, fmt.Errorf("a box that is not contiguous cannot lie in %w", err)
		}
	}
	return m, nil
}

// Pack implements pml.Packer.
func (m *message) Pack(buf []byte) { m.pack(buf, m.array) }

// Unpack implements pml.Unpacker.
func (m *message) Unpack(data []byte) { m.unpack(m.array, data) }

func (m *message) free() {
	if m.buffer != nil {
		m.buffer.Free()
	}
	*m = message{layout: m.layout}
	messages.Put(m)
}

// Send starts sending a box that has passed Check.
func Send(c *rank.Comm, dst int, e pml.Envelope, array []byte, b Box, elemSize int) (Handle, error) {
	m, err := newMessage(array, b, elemSize)
	if err != nil {
		return Handle{}, err
	}
	engine, space := c.Owner().Engine, c.Messages()
	to, size := c.Peer(dst), m.size
	engine.Lock()
	defer engine.Unlock()
	var r *pml.Request
	if m.contiguous() {
		r, err = space.Send(to, e, m.within(array))
	} else if !space.TrySendPacked(to, e, m.size, m) {
		// The box may be large, and the rank's other work should not wait for it.
		engine.Unlock()
		m.buffer = pool.NewBuffer(m.size)
		m.Pack(m.buffer.Bytes)
		engine.Lock()
		r, err = space.Send(to, e, m.buffer.Bytes)
	}
	engine.PushSoon()
	h := m.follow(space, r)
	if err != nil {
		return h, err
	}
	if ticket := space.Issue(h.Request, pml.SendRequest, to, dst, int(e.Tag), size); h.Request == nil {
		h.Generation = uint64(ticket)
	}
	return h, nil
}

// Receive starts receiving into a box that has passed Check.
func Receive(c *rank.Comm, from btl.PeerID, p pml.Pattern, array []byte, b Box, elemSize int) (Handle, error) {
	m, err := newMessage(array, b, elemSize)
	if err != nil {
		return Handle{}, err
	}
	engine, space := c.Owner().Engine, c.Messages()
	if !m.contiguous() {
		m.buffer = pool.NewBuffer(m.size)
	}
	engine.Lock()
	defer engine.Unlock()
	var h Handle
	size := m.size
	if m.contiguous() {
		h = m.follow(space, space.Receive(from, p, m.within(array)))
	} else {
		h = m.follow(space, space.ReceiveUnpacked(from, p, m.buffer.Bytes, m))
	}
	space.Issue(h.Request, pml.ReceiveRequest, from, int(p.Source), int(p.Tag|p.Ignore), size)
	return h, nil
}

// follow returns the handle for a transfer, which may be nil, and sees to it that m is freed.
func (m *message) follow(c *pml.Context, transfer *pml.Request) Handle {
	if transfer == nil || m.contiguous() {
		m.free()
		return handleOf(transfer)
	}
	m.transfer, m.request = transfer, c.Compound(m)
	h := handleOf(m.request)
	transfer.Notify(m)
	return h
}

// Complete implements btl.Completion.
func (m *message) Complete(err error) {
	if errors.Is(err, btl.ErrMemoryInUse) {
		m.buffer = nil // the peer may still reach it, so it must not be reused
	}
	m.request.FinishAs(m.transfer)
	m.transfer.Free()
	m.free()
}

// Cancel implements pml.Operation.
func (m *message) Cancel(cause error) { m.transfer.Cancel(cause) }

func (m *message) String() string { return m.transfer.String() }
