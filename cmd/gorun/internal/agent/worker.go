package agent

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A worker is the host's DPU worker. Only a local one has a process here.
type worker struct {
	pid    int
	status *proto.Status // nil while the process runs
	// opened delivers the session, or nil if there is none.
	opened chan *offload.Session
	// session is the same, for the event loop.
	session *offload.Session
	// rosterKnown says that roster is final. On a host without a worker, roster stays empty.
	rosterKnown bool
	roster      offload.Roster
	// unneeded says that the job is done with the worker. exitExpected says that the worker was still alive at that
	// moment, so that its exit is no failure.
	unneeded, exitExpected bool
	// taken acknowledges its latest sample.
	taken func()
}

// startWorker starts opening the worker's session, which the ranks do not need until Init.
func (a *agent) startWorker(ctx context.Context, p prepared) (err error) {
	a.worker.opened = make(chan *offload.Session, 1)
	env := p.commands[a.plan.Ranks[0].App].Env
	var conn io.ReadWriteCloser
	if a.plan.LocalWorker {
		conn, err = a.spawnWorker(p.workerPath, env)
		if err != nil {
			return fmt.Errorf("start the DPU worker on host %s: %w", a.plan.Host, err)
		}
	}
	go func() {
		s, err := a.openSession(ctx, settings.FromEnviron(env), p.cpus, conn)
		a.post(func() { a.workerOpened(s, err) })
		if s != nil && conn == nil {
			a.watchRemoteWorker(s)
		}
	}()
	return nil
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

func (a *agent) spawnWorker(path string, env []string) (io.ReadWriteCloser, error) {
	ours, theirs, err := sock.ChildPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	c := proc.Command{Path: path, Args: []string{"gorun", proto.ModeWorker}, Env: overlay(env, offload.AsPlainWorker), TimerSlack: workerSlack}
	nothing, err := os.Open(os.DevNull)
	if err == nil {
		defer nothing.Close()
		a.worker.pid, err = a.start(proto.Worker, c, nothing, theirs)
	}
	if err != nil {
		ours.Close()
		return nil, err
	}
	return ours, nil
}

func (a *agent) workerOpened(session *offload.Session, err error) {
	a.worker.opened <- session
	a.worker.session = session
	switch {
	case err != nil:
		a.gorun.Send(proto.Errorf(proto.StatusFailed, "cannot start the DPU worker for host %s: %v", a.plan.Host, err))
		return
	case session != nil:
		a.worker.roster = session.Roster()
	}
	a.worker.rosterKnown = true
	a.checkWorker()
	for _, r := range a.ranks {
		a.welcome(r)
	}
}

func (a *agent) workerExited(status proto.Status) {
	a.worker.status = &status
	a.checkWorker()
}

// expectExit records that the worker may now exit. If it is exiting already, that still counts as a failure.
func (w *worker) expectExit() {
	if !w.unneeded {
		w.unneeded, w.exitExpected = true, !proc.Exiting(w.pid)
	}
}

// checkWorker fails the job if a worker that ranks rely on has died.
func (a *agent) checkWorker() {
	if w := &a.worker; w.status != nil && w.roster.Addresses != nil && !w.exitExpected {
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
		}
		closed <- report
	}()
	killed := a.killed
	if a.plan.Inspect.Any() {
		killed = nil // wait for the rest of its trace even after Kill
	}
	select {
	case report := <-closed:
		return report
	case <-killed:
	case <-time.After(2 * shortWait):
	}
	return trace.Stats{}
}
