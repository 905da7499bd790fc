package subarray

import (
	"errors"
	"sync"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/pml"
)

// A Handle is a request, and the generation that it had when it was started. Request is nil for a send that is done.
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
	// buffer is nil if the box is contiguous.
	buffer *pool.Buffer
	// array is nil in a send.
	array []byte
	// transfer moves buffer, and request stands for it, until the buffer has been unpacked and freed.
	transfer, request *pml.Request
}

var messages = sync.Pool{New: func() any { return new(message) }}

// newMessage returns a message, and the memory that it is to send from or receive into.
func newMessage(array []byte, b Box, elemSize int) (*message, []byte) {
	m := messages.Get().(*message)
	m.set(b, elemSize)
	if m.contiguous() {
		return m, m.within(array)
	}
	m.buffer = pool.NewBuffer(m.size)
	return m, m.buffer.Bytes
}

func (m *message) free() {
	if m.buffer != nil {
		m.buffer.Free()
	}
	*m = message{layout: m.layout}
	messages.Put(m)
}

// Send starts sending a box that has passed Check.
func Send(c *rank.Comm, to btl.PeerID, e pml.Envelope, array []byte, b Box, elemSize int) (Handle, error) {
	m, data := newMessage(array, b, elemSize)
	if !m.contiguous() {
		m.pack(data, array)
	}
	engine := c.Owner().Engine
	engine.Lock()
	defer engine.Unlock()
	r, err := c.Messages().Send(to, e, data)
	engine.PushSoon()
	return m.follow(c.Messages(), r), err
}

// Receive starts receiving into a box that has passed Check.
func Receive(c *rank.Comm, from btl.PeerID, p pml.Pattern, array []byte, b Box, elemSize int) Handle {
	m, buf := newMessage(array, b, elemSize)
	m.array = array
	engine := c.Owner().Engine
	engine.Lock()
	defer engine.Unlock()
	return m.follow(c.Messages(), c.Messages().Receive(from, p, buf))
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
	if status, _ := m.transfer.Result(); m.array != nil && (err == nil || errors.Is(err, pml.ErrTruncated)) {
		m.unpack(m.array, m.buffer.Bytes[:status.Stored])
	}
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
