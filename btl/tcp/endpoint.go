package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// An endpoint is the lanes to one peer. Each direction is one stream of frames, which moves between the lanes by
// signals. The receiver reads only the lane whose turn it is, while its kernel collects what arrives on the others.
// So everything is delivered in order, and only what a read has taken ahead of its turn is copied for that.
//
// A sender's stream rests on its home lane, which carries all messages. It visits another lane for one piece at a time.
type endpoint struct {
	// home is where the stream to the peer is, and turn where the one from the peer is.
	home, turn *conn
	first      conn
	// lanes is indexed by number, and has nil for those that this end has not had. Closed ones stay.
	lanes []*conn

	// lost says that the peer has been reported.
	lost bool
	// introduced says that Connect has been called.
	introduced bool
	// untried is the peer's address, until further lanes have been considered. bulk counts the data sent until then.
	untried *address
	bulk    int
	// asked is the peer's address while it has yet to answer signalAsk. opening lasts until the dialling has ended too.
	asked   *address
	opening bool

	striping
	listing
}

var _ interface {
	btl.PieceSender
	optional.LaneLister
	optional.Striper
} = (*endpoint)(nil)

func newEndpoint(m *module, peer btl.PeerID) *endpoint {
	e := new(endpoint)
	e.first = conn{m: m, endpoint: e, peer: peer, fd: noFD}
	e.first.path = path{end{device: noDevice}, end{device: noDevice}}
	e.first.welcomed = true
	e.home, e.turn, e.lanes = &e.first, &e.first, []*conn{&e.first}
	return e
}

func (e *endpoint) Reserve(n int) []byte { return e.home.Reserve(n) }

func (e *endpoint) Commit(tag btl.Tag) { e.home.Commit(tag) }

// A signal is a frame of the transport's own.
type signal uint8

const (
	// signalPadding is followed by as many bytes as its argument says, which are skipped.
	signalPadding signal = iota
	// signalPass says that the stream continues on the lane in its argument. signalMove adds that it is there to stay.
	signalPass
	signalMove
	// signalAsk asks whether further lanes may be opened, and signalAnswer says yes with the argument 1.
	signalAsk
	signalAnswer
	// signalWelcome opens a further lane: its sender will read it.
	signalWelcome
)

func (s signal) word(argument int) uint32 { return uint32(s)<<24 | own | uint32(argument) }

// ordered reports whether the signal is part of the stream, and so has to wait for its lane's turn.
func (s signal) ordered() bool { return s == signalPass || s == signalMove }

// signal sends a signal at once, behind the connection's output.
func (c *conn) signal(s signal, argument int) {
	c.openOutput()
	c.out = binary.LittleEndian.AppendUint32(c.out, s.word(argument))
	if !c.stuck {
		c.flush()
	}
}

// obey acts on a signal that has come on c.
func (e *endpoint) obey(c *conn, s signal, argument int) error {
	switch {
	case s.ordered() && argument < len(e.lanes) && e.lanes[argument] != nil && e.lanes[argument] != c:
		e.turn = e.lanes[argument]
		c.waiting, e.turn.waiting = true, false
		if e.turn.fd == noFD {
			c.m.broken = append(c.m.broken, e.turn)
		} else if s == signalMove && e.home.gauge.rate == 0 && e.turn.usable() {
			e.moveHome(e.turn, signalPass) // the peer has compared the lanes, and this end has not
		}
	case s == signalAsk:
		answer := 0
		if e.affordsLanes() {
			answer, e.untried = 1, nil
		}
		c.signal(signalAnswer, answer)
	case s == signalAnswer && e.asked != nil:
		if e.opening = argument == 1; e.opening {
			c.m.connector.dialFurther(c.peer, *e.asked, e.first.path)
		}
		e.asked = nil
		e.review()
	case s == signalWelcome && !c.welcomed:
		c.welcomed = true
		e.review()
	default:
		return fmt.Errorf("%w: signal %d with argument %d", btl.ErrProtocol, s, argument)
	}
	return nil
}

// moveHome has the stream to the peer rest on another lane.
func (e *endpoint) moveHome(to *conn, s signal) {
	from := e.home
	if from == to {
		return
	}
	e.home = to
	from.signal(s, int(to.number))
	if from.starved {
		from.m.announceRoom()
	}
}

// ahead is how much a lane may receive before its turn.
const ahead = 4 << 20

// hold keeps b, and stops reading, until the connection's turn.
func (c *conn) hold(b []byte) {
	c.held = append(c.m.buffers.take(), b...)
	c.rewatch()
	if !c.m.connector.tls { // a relay reads on
		c.wire.AwaitBytes(ahead)
	}
}

// resume delivers what has been held for the turns that have now come.
func (e *endpoint) resume() {
	for c := e.turn; c.held != nil && (c.err == nil || c.readable); c = e.turn {
		held := c.held
		c.held = nil
		if err := c.parse(held); err != nil {
			c.fail(err, false)
		}
		c.m.buffers.recycle(held)
		if c.held == nil {
			c.wire.AwaitBytes(1)
			c.rewatch()
		}
	}
}

func (e *endpoint) adoptFirst(o outcome) error {
	c := &e.first
	if err := c.m.attach(c, o); err != nil {
		return err
	}
	e.stale = true
	c.flush()
	if e.untried != nil {
		if _, faster := c.m.connector.network.prospects(c.path, e.untried.remote); faster {
			e.widen() // the faster network was late to answer
		}
	}
	return nil
}

// widen asks the peer for further lanes, if there may be some.
func (e *endpoint) widen() {
	to := e.untried
	e.untried = nil
	if some, _ := e.first.m.connector.network.prospects(e.first.path, to.remote); some && e.affordsLanes() {
		e.asked, e.opening = to, true
		e.home.signal(signalAsk, 0)
		e.review()
	}
}

// affordsLanes sets descriptors aside for further lanes, if the process has plenty: a connection to every rank must
// remain possible, and half of the others stay free. Both ends have to agree, because a listener that cannot accept fails.
func (e *endpoint) affordsLanes() bool {
	m := e.first.m
	each := 1
	if m.connector.tls {
		each = 3
	}
	need := each * (len(m.connector.network.ips) - 1)
	if !sock.KnowsFlow || need <= 0 {
		return false
	}
	if inUse, limit, err := sock.Descriptors(); err != nil || 2*(inUse+m.promised+need)+each*m.cfg.Ranks > limit {
		return false
	}
	m.promised += need
	return true
}

// adoptFurther takes over a further lane. The peers do without one that fails here, since neither has used it yet.
func (e *endpoint) adoptFurther(o outcome) {
	defer e.review()
	if o.err != nil {
		e.opening = e.opening && !errors.Is(o.err, errNoMoreLanes)
		return
	}
	for len(e.lanes) <= int(o.number) {
		e.lanes = append(e.lanes, nil)
	}
	if e.home.fd == noFD || e.lanes[o.number] != nil {
		_ = o.discard() // nothing has been written
		return
	}
	c := &conn{m: e.first.m, endpoint: e, peer: o.peer, input: input{waiting: true}}
	if c.m.attach(c, o) != nil {
		return
	}
	e.lanes[o.number], e.untried = c, nil
	for c := range e.open {
		if c.held == nil { // its buffer keeps the size
			c.wire.AwaitBytes(ahead)
			c.wire.AwaitBytes(1)
		}
	}
	c.signal(signalWelcome, 0)
}

// open yields the lanes that have a socket.
func (e *endpoint) open(yield func(*conn) bool) {
	for _, c := range e.lanes {
		if c != nil && c.fd != noFD && !yield(c) {
			return
		}
	}
}

// reap deals with a lane that has an error. The peer is lost if its stream cannot go on, or if a cut has hit the stream
// to it. A hang-up on another lane says nothing: a peer that closes them all may still have data under way. If the peer
// misses something, it hangs up on every lane.
func (e *endpoint) reap(c *conn) {
	if e.lost {
		return
	}
	if c == e.turn {
		e.readOn() // a write can fail before the peer's last messages have been read, and they may lead to another lane
	}
	cause := c.wire.cause(c.err)
	cut := errors.Is(cause, sock.ErrSilent) || errors.Is(cause, syscall.ETIMEDOUT)
	switch {
	case c == e.turn || errors.Is(cause, btl.ErrProtocol) || cut && (c == e.home || c.gauge.loaded):
		e.lose(cause)
	case c.fd == noFD:
	case c.readable:
		_ = c.fd.Shutdown() // what has arrived stays readable, and then the input ends
		c.rewatch()
	default:
		c.m.detach(c)
	}
	e.review()
	if c.starved && !e.lost {
		c.m.announceRoom()
	}
}

// readOn delivers as much of the peer's stream as has arrived.
func (e *endpoint) readOn() {
	for e.turn.fd != noFD && e.turn.mayRead() && e.turn.receive() {
		e.resume()
	}
}

// lose closes all lanes, and reports the peer.
func (e *endpoint) lose(cause error) {
	e.readOn()
	m := e.first.m
	e.lost, e.untried = true, nil
	for c := range e.open {
		c.err, c.readable = cause, false
		m.detach(c)
	}
	m.cfg.Fail(e.first.peer, cause)
}
