package join

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/dial"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot/control"
)

// A Coordinator is the first gorun of node 0. It gathers the others, and tells them how the job has ended.
type Coordinator struct {
	// Signals has the signals of all the job's goruns.
	Signals chan os.Signal

	seat     *Seat
	own      Greeting
	listener *Listener
	warn     func(string)
	// open ends with Close.
	open context.Context
	stop context.CancelFunc
	// broken ends, with the cause, when the job cannot form or has lost a gorun.
	broken  context.Context
	breakUp context.CancelCauseFunc
	// formed is closed once all have come, from when roster does not change.
	formed chan struct{}
	// connected counts the members that have not hung up.
	connected sync.WaitGroup

	mu sync.Mutex
	roster
	bursts map[os.Signal]*burst
}

// A member is the coordinator's view of another gorun.
type member struct {
	Greeting
	conn *control.Conn
	// agents takes the call that carries its agent.
	agents chan *Conn
	// unanswered counts its roll calls.
	unanswered int
	// rival has asked for its seat, and gets it unless this member answers.
	rival *member
	gone  bool
}

// Lead starts to admit the other goruns. signals are this one's own.
func (s *Seat) Lead(signals <-chan os.Signal, warn func(string)) (*Coordinator, error) {
	// Each node calls for each of its goruns, and for its agent.
	if err := CheckRoom(s.Nodes * (s.Workers + 1)); err != nil {
		return nil, err
	}
	// The name may stand for an address that no interface has, as behind NAT, or resolve to loopback only here.
	host, port, _ := net.SplitHostPort(s.Coordinator)
	if ip, _ := netip.ParseAddr(host); !ip.IsLoopback() && !strings.EqualFold(host, "localhost") {
		host = ""
	}
	l, err := s.Listen(net.JoinHostPort(host, port))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("port %s is in use, maybe by another gorun with node rank 0: give all nodes a free one in --coordinator", port)
	} else if err != nil {
		return nil, err
	}
	c := &Coordinator{
		Signals: make(chan os.Signal, 16), seat: s, own: s.greeting(), listener: l, warn: warn,
		formed: make(chan struct{}), bursts: map[os.Signal]*burst{},
	}
	c.own.Member.Nonce = rand.Text()
	c.roster = newRoster(c.own)
	c.open, c.stop = context.WithCancel(context.Background())
	c.broken, c.breakUp = context.WithCancelCause(context.Background())
	go func() {
		for sig := range signals {
			c.signal(nil, sig)
		}
	}()
	go func() {
		for conn, err := l.Accept(c.open); err == nil; conn, err = l.Accept(c.open) {
			c.accept(conn)
		}
	}()
	return c, nil
}

func (c *Coordinator) accept(conn *Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := conn.Greeting
	switch {
	case c.open.Err() != nil:
	case g.Member == nil:
		if m := c.members[place{g.Node, 0}]; m != nil && c.hasFormed() {
			select {
			case m.agents <- conn:
				return
			default:
			}
		}
	case g.Member.Nonce == c.own.Member.Nonce:
	case c.broken.Err() != nil && c.hasFormed():
		// It has probably been restarted, and calls again until the next coordinator answers.
	default:
		m := &member{Greeting: g, conn: control.New(conn, conn), agents: make(chan *Conn, 1)}
		c.everyone[m] = true
		c.connected.Go(func() { c.listen(m) })
		if c.hasFormed() {
			m.dismiss(proto.Errorf(proto.StatusUsage, "the job at %s has started without this gorun, and has all of its %d nodes", c.seat.Coordinator, c.seat.Nodes))
		} else {
			c.apply(m)
		}
		return
	}
	conn.NetConn().Close()
}

func (m *member) dismiss(why proto.ExitError) { m.conn.Send(outcome(why)) }

func (c *Coordinator) listen(m *member) {
	defer m.conn.Close()
	for {
		message, err := m.conn.Receive(context.Background())
		if err != nil {
			c.locked(func() { c.lose(m, explain(err)) })
			return
		}
		switch message := message.(type) {
		case rollCall:
			c.locked(func() { c.answered(m) })
		case timeUp:
			c.locked(func() { c.timeUp(message.Limit) })
		case signalled:
			c.signal(m, unix.SignalNum(message.Name))
		case agentless:
			m.conn.KeepAlive(c.seat.Timeout)
		}
	}
}

func (c *Coordinator) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// burstTime is how far apart the signals may be that a launcher, or a Ctrl-C, sends to all goruns.
const burstTime = 2 * time.Second

// A burst is one signal that several goruns have got. The ranks are to get it once, and a second SIGINT would kill them.
type burst struct {
	began time.Time
	got   map[*member]bool
}

// signal passes on a member's signal, or with nil the coordinator's own.
func (c *Coordinator) signal(m *member, sig os.Signal) {
	c.mu.Lock()
	b := c.bursts[sig]
	fresh := b == nil || b.got[m] || time.Since(b.began) > burstTime
	if fresh {
		b = &burst{began: time.Now(), got: map[*member]bool{}}
		c.bursts[sig] = b
	}
	b.got[m] = true
	c.mu.Unlock()
	if !fresh {
		return
	}
	if m != nil && sig != syscall.SIGUSR1 && sig != syscall.SIGUSR2 {
		c.warn(fmt.Sprintf("%s got %s", m.who(), unix.SignalName(sig.(syscall.Signal))))
	}
	select {
	case c.Signals <- sig:
	case <-c.open.Done():
	}
}

// OnLoss has f called, once, when the job has lost one of its goruns.
func (c *Coordinator) OnLoss(f func(cause proto.ExitError)) {
	context.AfterFunc(c.broken, func() { f(proto.AsExitError(context.Cause(c.broken))) })
}

// Members returns the connections to the other goruns, once all have come.
func (c *Coordinator) Members() (conns []*control.Conn) {
	for _, m := range c.members {
		conns = append(conns, m.conn)
	}
	return conns
}

// Agent returns the agent of a node other than 0.
func (c *Coordinator) Agent(ctx context.Context, node int) (*dial.Agent, error) {
	select {
	case conn := <-c.members[place{node, 0}].agents:
		return conn.Agent(ctx)
	case <-time.After(control.MaxSilence(c.seat.Timeout)):
		return nil, fmt.Errorf("no answer for %v", control.MaxSilence(c.seat.Timeout))
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Close tells the other goruns how the job has ended, and waits a little for them to hear it.
func (c *Coordinator) Close(end proto.ExitError) {
	// A member may go on to its next job at once, and must not find this coordinator.
	c.listener.Close()
	c.locked(func() {
		c.stop()
		for m := range c.everyone {
			m.dismiss(end)
		}
	})
	heard := make(chan struct{})
	go func() {
		c.connected.Wait()
		close(heard)
	}()
	select {
	case <-heard:
	case <-time.After(answerLimit):
	}
}
