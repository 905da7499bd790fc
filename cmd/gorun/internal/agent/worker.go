package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A worker is the host's DPU worker. Only a local one has a process here.
type worker struct {
	choice
	// start starts a local worker, once its program is chosen. abandon gives up a session that is yet to open.
	start   func()
	abandon context.CancelFunc

	// conn leads to the process.
	conn   *net.UnixConn
	pid    int
	status *proto.Status // nil while the process runs
	// opened delivers the session, or nil if there is none.
	opened chan *offload.Session
	// watching ends once gorun has been told why a remote worker was lost, if it was.
	watching sync.WaitGroup
	// session is the same, for the event loop.
	session *offload.Session
	// rosterKnown says that roster is final. On a host without a worker, roster stays empty.
	rosterKnown bool
	roster      offload.Roster
	// unneeded says that the job is done with the worker. exitExpected says that the worker was still alive at that
	// moment, so that its exit is no failure.
	unneeded, exitExpected bool
	// silent says that the process has hung up without opening the session.
	silent bool
	// taken acknowledges its latest sample.
	taken func()
}

// planWorker sets about opening the worker's session, which the ranks do not need until Init. A godpu is called at once,
// so that a wrong address shows early. A local worker has to wait until its program is chosen.
func (a *agent) planWorker(ctx context.Context) {
	w := &a.worker
	w.opened, w.chosen = make(chan *offload.Session, 1), make(chan struct{})
	ctx, w.abandon = context.WithCancel(ctx)
	opened := func(s *offload.Session, err error) {
		w.opened <- s
		a.post(func() { a.workerOpened(s, err) })
	}
	switch {
	case offload.IsService(a.plan.DPU):
		w.watching.Go(func() {
			s, err := a.dialService(ctx)
			opened(s, err)
			if s != nil {
				a.watchRemoteWorker(s)
			}
		})
	case a.plan.LocalWorker:
		unstarted := context.AfterFunc(ctx, func() { opened(nil, ctx.Err()) })
		w.start = func() {
			if !unstarted() {
				return
			}
			if err := a.spawnWorker(); err != nil {
				opened(nil, err)
				return
			}
			go func() { opened(a.openLocal(ctx, w.conn)) }()
		}
	default:
		opened(nil, nil)
	}
}

// watchRemoteWorker fails the job if a worker that has no process here goes away.
func (a *agent) watchRemoteWorker(s *offload.Session) {
	if err := s.Lost(); err != nil {
		a.gorun.Send(proto.Errorf(proto.StatusFailed, "lost the DPU worker at %s, of host %s: %v", a.plan.DPU, a.plan.Host, err))
	}
}

// workerSlack is the worker's timer slack. After every sleep of the process, Go's monitor thread wakes every 20 µs for
// some milliseconds, and each time takes a core from a rank or the worker. The slack makes that rarer.
const workerSlack = time.Millisecond

func (a *agent) spawnWorker() error {
	c := proc.Command{Path: a.ready.workerPath, Args: []string{"gorun", proto.ModeWorker}, Env: overlay(a.jobEnv(), offload.AsPlainWorker)}
	if p := a.worker.program(); p != nil {
		c = proc.Command{Path: p.Path, Args: p.Args, Env: p.WorkerEnv(), Dir: p.Dir}
	}
	c.TimerSlack = workerSlack
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer nothing.Close()
	ours, theirs, err := sock.ChildPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	if a.worker.pid, err = a.start(proto.Worker, c, nothing, theirs); err != nil {
		ours.Close()
		return fmt.Errorf("run %s: %w", c.Path, err)
	}
	a.worker.conn = ours
	return nil
}

func (a *agent) workerOpened(session *offload.Session, err error) {
	w := &a.worker
	w.session = session
	switch {
	case errors.Is(err, context.Canceled):
		if w.pid != 0 && w.status == nil {
			proc.SignalGroup(w.pid, syscall.SIGKILL) // before Init, a program does not notice that its session has gone
		}
		return
	case w.pid != 0 && w.program() != nil && errors.Is(err, offload.ErrHungUp):
		// Its exit status says more than the error does.
		w.silent = true
		a.after(shortWait, func() {
			if w.status == nil {
				proc.SignalGroup(w.pid, syscall.SIGKILL)
			}
		})
		a.checkWorker()
		return
	case err != nil:
		a.gorun.Send(proto.Errorf(proto.StatusFailed, "cannot start the DPU worker for host %s: %v", a.plan.Host, err))
		return
	case session != nil:
		w.roster = session.Roster()
	}
	w.rosterKnown = true
	a.checkWorker()
	for _, r := range a.ranks {
		a.welcome(r)
	}
}

func (a *agent) workerExited(status proto.Status) {
	a.worker.status = &status
	_ = a.worker.conn.SetReadDeadline(time.Now().Add(shortWait)) // a child of a program's may hold the other end
	a.checkWorker()
}

// describeWorker says what the worker does that may hold the job up.
func (a *agent) describeWorker(serial int) {
	answer := func(lines []string) {
		a.gorun.Send(proto.WorkerDescription{Serial: serial, Text: strings.Join(lines, "\n")})
	}
	switch w := &a.worker; {
	case w.unneeded || w.status != nil:
		answer(nil)
	case w.session != nil:
		w.session.Describe(answer)
	case w.pid != 0 && w.program() != nil:
		answer([]string{"has not called Init: it is " + w.program().Path + ", started again because it has procedures"})
	default:
		answer(nil)
	}
}

// expectExit records that the worker may now exit. If it is exiting already, that still counts as a failure.
func (w *worker) expectExit() {
	if !w.unneeded {
		w.unneeded, w.exitExpected = true, !proc.Exiting(w.pid)
	}
}

// checkWorker fails the job if a worker that ranks rely on has died.
func (a *agent) checkWorker() {
	switch w := &a.worker; {
	case w.status == nil || w.exitExpected:
	case w.silent:
		a.gorun.Send(proto.Errorf(max(w.status.Code, proto.StatusFailed), "on host %s, %v", a.plan.Host, w.program().EndedEarly(w.status.String())))
	case w.roster.Addresses != nil:
		a.gorun.Send(proto.Errorf(max(w.status.Code, proto.StatusFailed), "the DPU worker on host %s %v", a.plan.Host, w.status))
	}
}

// closeWorker ends the session and returns its counters. It runs outside the event loop.
func (a *agent) closeWorker() trace.Stats {
	closed := make(chan trace.Stats, 1)
	go func() {
		var report trace.Stats
		// The ranks have ended, so a failure here costs only the counters.
		if session := <-a.worker.opened; session != nil {
			report, _ = session.Close()
			a.worker.watching.Wait()
		}
		closed <- report
	}()
	killed := a.killed
	if a.plan.Inspect.Any() {
		killed = nil // wait for the rest of its trace even after Kill
	}
	patience := 2 * shortWait
	if offload.IsService(a.plan.DPU) {
		patience = 6 * shortWait // for the service to say why the ranks have lost their worker, if they have
	}
	select {
	case report := <-closed:
		return report
	case <-killed:
	case <-time.After(patience):
	}
	return trace.Stats{}
}
