package join

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
	"github.com/gorun-hpc/mpi/internal/boot/control"
)

const (
	// answerLimit is how long a gorun may take to answer another before it counts as gone.
	answerLimit = 5 * time.Second
	// returnPause spaces a member's returns to a coordinator that has hung up.
	returnPause = 200 * time.Millisecond
)

// A Member is a gorun, other than the coordinator, in a job that has formed.
type Member struct {
	seat *Seat
	conn *control.Conn
	// address is the one at which the coordinator has answered.
	address string
}

// Join waits until the job has formed. If the coordinator goes away before that, it waits for another.
func (s *Seat) Join(ctx context.Context, warn func(string)) (*Member, error) {
	defer statusline.Stderr.Begin("waiting for the other nodes").End()
	waiting, cancel := s.limited(ctx)
	defer cancel()
	for {
		remark := time.AfterFunc(remarkAfter, func() { warn("still waiting for " + s.leader()) })
		c, err := s.Dial(waiting, []string{s.Coordinator}, s.greeting())
		remark.Stop()
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case errors.Is(err, ErrOtherSecret):
			return nil, fmt.Errorf("%s has another secret than %s", s.leader(), s.secretFile)
		default:
			return nil, proto.Errorf(proto.StatusTimeout, "%s has not come within %v (--join-timeout): %v", s.leader(), s.Limit, err)
		}
		m := &Member{seat: s, conn: control.New(c, c), address: c.RemoteAddr().String()}
		if err = m.awaitOthers(ctx, waiting); err == nil {
			return m, nil
		}
		m.leave()
		if errors.As(err, new(proto.ExitError)) {
			return nil, err
		}
		select {
		case <-time.After(returnPause):
		case <-waiting.Done():
		}
	}
}

// limited returns a context that ends with the time limit.
func (s *Seat) limited(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.Limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, s.Limit)
}

func (s *Seat) leader() string { return "node 0 at " + s.Coordinator }

// awaitOthers fails with an ExitError, unless the connection has broken.
func (m *Member) awaitOthers(ctx, waiting context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(waiting, func() {
		if errors.Is(waiting.Err(), context.DeadlineExceeded) {
			m.conn.Send(timeUp{m.seat.Limit})
			time.AfterFunc(answerLimit, func() {
				cancel(proto.Errorf(proto.StatusTimeout, "the job has not formed within %v, and %s does not answer", m.seat.Limit, m.seat.leader()))
			})
		}
	})()
	for {
		message, err := m.conn.Receive(ctx)
		switch message := message.(type) {
		case rollCall:
			m.conn.Send(message)
		case outcome:
			return proto.ExitError(message)
		case formed, nil:
			return err
		}
	}
}

func (m *Member) leave() {
	m.conn.Close()
	m.conn.Flush(lastWord)
}

// Attend runs the node's agent and passes signals on, until the job ends. It returns the job's outcome. After a signal
// that ends jobs, it waits no longer than patience for that.
func (m *Member) Attend(signals <-chan os.Signal, patience time.Duration) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	served := make(chan struct{})
	go func() {
		defer close(served)
		if m.seat.Worker == 0 {
			m.serve(ctx, cancel)
		}
	}()
	go func() {
		for sig := range signals {
			sig := sig.(syscall.Signal)
			m.conn.Send(signalled{unix.SignalName(sig)})
			if status := proto.KilledBy(sig); sig == syscall.SIGINT || sig == syscall.SIGTERM || sig == syscall.SIGHUP {
				time.AfterFunc(patience, func() {
					cancel(proto.Errorf(status.Code, "interrupted by %s, and %s does not answer", status.Signal, m.seat.leader()))
				})
			}
		}
	}()
	message, err := m.conn.Receive(ctx)
	if end, ok := message.(outcome); ok {
		err = proto.ExitError(end)
	} else if ctx.Err() == nil {
		err = fmt.Errorf("lost %s: %w", m.seat.leader(), explain(err))
	}
	cancel(nil)
	m.leave()
	<-served
	return err
}

func (m *Member) serve(ctx context.Context, fail context.CancelCauseFunc) {
	calling, cancel := context.WithTimeout(ctx, control.MaxSilence(m.seat.Timeout))
	defer cancel()
	c, err := m.seat.Dial(calling, []string{m.address}, Greeting{Node: m.seat.Node, Name: m.seat.Name})
	if err != nil {
		fail(fmt.Errorf("lost %s: %w", m.seat.leader(), err))
	} else if c.Serve(ctx) != nil {
		m.conn.Send(agentless{})
		m.conn.KeepAlive(m.seat.Timeout)
	}
}

// explain words the end of a connection to a gorun.
func explain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
		return errors.New("its gorun has ended")
	}
	return err
}
