//go:build ucx && cgo && linux

package ucx

import (
	"errors"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

const (
	// UCX's descriptor does not signal everything that lets a send go on. So while a send waits, the module polls again
	// after a pause that doubles each time.
	minRecheck, maxRecheck = 50 * time.Microsecond, 10 * time.Millisecond
)

type module struct {
	cfg    btl.Config
	worker worker
	self   address
	memory
	watch
	// hardware says that UCX has an RDMA device to use.
	hardware bool
	// cheapSends says that a send is unlikely to be a system call.
	cheapSends bool
	// fragmentSize is the size of the largest batch that UCX sends in one piece.
	fragmentSize int
	closed       bool

	conns      map[btl.PeerID]*conn
	byEndpoint map[epHandle]*conn
	// latest is the sender of the latest batch, and most likely of the next.
	latest *conn
	// restored holds the frames of the small batch that is being delivered.
	restored [maxSmall]byte
	// dirty lists the connections with output for the next Push, and failing those that Poll has yet to give up.
	dirty, failing []*conn

	requests     pool.Table[request]
	spareBatches [][]byte

	lentBatches pool.Pool[lentBatch]

	gate    *sock.Gate
	alarm   *time.Timer
	armed   bool
	recheck time.Duration
}

var (
	_ optional.Dropper         = (*module)(nil)
	_ optional.ForeignAdmitter = (*module)(nil)
)

// A request is something that UCX has yet to finish.
type request struct {
	conn *conn
	done btl.Completion
}

func (m *module) Address() []byte { return m.self }

// begin records a request and returns its id, which the caller passes to UCX and then to started.
func (m *module) begin(c *conn, done btl.Completion) uint64 {
	raw.RaceSync()
	c.requests++
	return m.requests.Add(request{c, done})
}

func (m *module) started(id uint64, s status) {
	if s == inProgress {
		m.needPoll()
	} else {
		m.end(id, s)
	}
}

// end completes a request. Any failure is its connection's end too.
func (m *module) end(id uint64, s status) {
	r, ok := m.requests.Remove(id)
	if !ok {
		return
	}
	raw.RaceSync()
	r.conn.requests--
	if s == success {
		r.done.Complete(nil)
		return
	}
	r.conn.fail(s.err())
	r.done.Complete(r.conn.err)
}

// needPoll wakes the module if it is armed, because UCX has been given work since then.
func (m *module) needPoll() {
	if m.armed {
		m.cfg.Wake()
	}
}

func (m *module) Poll() int {
	count := m.progress()
	if m.roundDue.Load() {
		m.round()
		count++ // so that the witness's questions are pushed
	}
	if len(m.failing) > 0 {
		count += m.reap(count == 0)
	}
	m.pins.poll()
	if m.worker.starved() {
		m.cfg.Fail(m.cfg.Self, errors.New("no memory for what UCX has received"))
	}
	return count
}

func (m *module) progress() int {
	count, queue := m.worker.progress()
	for ; len(queue) > 0; count++ {
		e, cargo, rest := queue.split()
		queue = rest
		switch e.kind {
		case batchArrived:
			m.receive(cargo)
		case batchHeld:
			m.receive(e.held())
		case requestEnded:
			m.end(e.id, e.status())
		case endpointBroke:
			if c := m.byEndpoint[e.endpoint()]; c != nil {
				c.fail(e.status().err())
			}
		case foreignArrived, foreignAnnounced:
			m.receiveForeign(e, cargo)
		}
	}
	if count > 0 {
		m.recheck = minRecheck
	}
	return count
}

func (m *module) Push() {
	for _, c := range m.dirty {
		c.dirty = false
		c.flush()
	}
	m.dirty = m.dirty[:0]
}

func (m *module) Arm() bool {
	if len(m.failing) > 0 {
		return false
	}
	s := m.worker.arm()
	if s == inProgress {
		return false
	}
	if s == success {
		m.gate.Arm()
	}
	if s != success || m.requests.Len() > 0 {
		m.alarm.Reset(m.recheck)
		m.recheck = min(2*m.recheck, maxRecheck)
	}
	m.armed = true
	return true
}

func (m *module) Disarm() {
	if !m.armed {
		return
	}
	m.armed = false
	m.gate.Disarm()
	m.alarm.Stop()
}
