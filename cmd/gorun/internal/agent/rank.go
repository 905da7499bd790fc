package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot/control"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// A rank is a process that the agent started and, if it or one of its
// descendants uses the library, the connection from that.
type rank struct {
	number, local int
	pid           int
	status        *proto.Status // nil while the process runs

	sock *net.UnixConn
	conn *control.Conn
	// program is the process at the other end, or 0.
	program int
	// procedures is what it said of its program. Only the rank that the worker is started from keeps the Env.
	procedures *offload.Program

	welcomed, aborted, hungUp bool
	// terminated says that the agent ended the rank, and reported that gorun has been sent its exit status.
	terminated, reported bool
	// wrapping says that the rank has yet to answer boot.WrapUp.
	wrapping bool
}

// startRanks starts the ranks, and closes input, which is for Plan.InputRank.
func (a *agent) startRanks(p prepared, address string, input *os.File) error {
	defer input.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	localSize, hostCPUs := len(a.plan.Ranks), proc.CPUs()
	share := max(hostCPUs/localSize, 1)
	for local, planned := range a.plan.Ranks {
		c := p.commands[planned.App]
		c.Env = overlay(c.Env, settings.Agent+"="+address,
			pair(settings.Rank, planned.Rank), pair(settings.JobSize, a.plan.Size),
			pair(settings.LocalRank, local), pair(settings.LocalSize, localSize))
		cpus := share
		c.CPUs = p.cpus[local]
		if c.CPUs != nil {
			cpus = min(share, len(c.CPUs))
		}
		c.TimerSlack = rankSlack(localSize, hostCPUs)
		// The spare P serves one-sided operations while the others compute.
		if lookup(c.Env, "GOMAXPROCS") == "" {
			c.Env = overlay(c.Env, pair("GOMAXPROCS", cpus+1))
		}
		stdin := null
		if planned.Rank == a.plan.InputRank {
			stdin = input
		}
		pid, err := a.start(planned.Rank, c, stdin, inherited()...)
		if errors.Is(err, fs.ErrNotExist) {
			return proto.Errorf(proto.StatusNotFound, "cannot run %s on host %s: its interpreter or dynamic loader was not found",
				a.plan.Apps[planned.App].Program.Name, a.plan.Host)
		}
		if err != nil {
			return a.cannotRun(a.plan.Apps[planned.App].Program.Name, err)
		}
		a.ranks = append(a.ranks, &rank{number: planned.Rank, local: local, pid: pid})
	}
	return nil
}

// rankSlack returns the ranks' timer slack, or 0 for the default. Ranks that take turns on a CPU get Linux's 50 µs once for
// each of them, for the reason of workerSlack. Their timers are late by a turn anyway.
func rankSlack(ranks, cpus int) time.Duration {
	if ranks <= cpus {
		return 0
	}
	return min(time.Duration(ranks)*50*time.Microsecond/time.Duration(cpus), workerSlack)
}

func pair(name string, value int) string { return fmt.Sprintf("%s=%d", name, value) }

// exited handles the end of a rank's process.
func (a *agent) exited(r *rank, status proto.Status) {
	r.status = &status
	if status.Code != 0 && !a.signalled {
		// The job may go on, but the processes that a failed wrapper script has left behind must not.
		a.after(shortWait, func() { proc.SignalGroup(r.pid, syscall.SIGKILL) })
	}
	if r.conn == nil || r.hungUp {
		a.report(r)
		return
	}
	// The rank's last messages are still on their way.
	a.gorun.Send(proto.Leaving{Rank: r.number})
	a.after(shortWait, func() { a.report(r) })
}

// hungUp handles the end of a rank's connection.
func (a *agent) hungUp(r *rank) {
	r.hungUp = true
	a.checkWrapUp()
	switch {
	case r.status != nil:
		a.report(r)
	case !a.released:
		a.gorun.Send(proto.Leaving{Rank: r.number})
		a.after(shortWait, func() { a.report(r) })
	}
}

func (a *agent) report(r *rank) {
	if r.reported {
		return
	}
	exit := proto.Exit{Rank: r.number, Terminated: r.terminated, StillRunning: r.status == nil}
	if r.status != nil {
		exit.Status, r.reported = *r.status, true
	}
	a.gorun.Send(exit)
}

// forward passes on a signal that gorun received.
func (a *agent) forward(sig syscall.Signal) {
	if sig == syscall.SIGINT || sig == syscall.SIGTERM || sig == syscall.SIGHUP {
		a.signalled = true
		a.afterWrapUp(func() { a.signal(sig) })
	} else {
		a.signal(sig)
	}
}

func (a *agent) signal(sig syscall.Signal) {
	for _, r := range a.ranks {
		if r.status == nil {
			proc.SignalGroup(r.pid, sig)
		}
	}
}

// terminate asks the ranks that are still at work to end. A rank that is already exiting is left alone, so that its
// own exit status and error message are kept.
func (a *agent) terminate() {
	a.reap()
	a.signalled, a.terminating = true, true
	// Every rank's state is recorded before any is signalled, because one rank's end makes others fail.
	for _, r := range a.ranks {
		leaving := r.aborted || proc.Exiting(r.program) || !a.released && (r.hungUp || r.sock != nil && peerClosed(r.sock))
		r.terminated = r.status == nil && !leaving
	}
	a.afterWrapUp(func() {
		for _, r := range a.ranks {
			if r.terminated && r.status == nil {
				proc.SignalGroup(r.pid, syscall.SIGTERM)
				proc.SignalGroup(r.pid, syscall.SIGCONT)
			}
		}
	})
}

func (a *agent) kill() {
	select {
	case <-a.killed:
		return
	default:
		close(a.killed)
	}
	a.reap()
	for _, r := range a.ranks {
		if r.status == nil && a.terminating && !r.terminated && !proc.Exiting(r.program) {
			// The rank began to exit by itself, but its exit status will now come from this kill. If it has hung up,
			// that is reported first, as its own failure.
			if r.hungUp {
				a.report(r)
			}
			r.terminated = true
		}
		r.kill()
	}
}

func (r *rank) kill() {
	if r.status == nil {
		proc.SignalGroup(r.pid, syscall.SIGKILL)
		// The process may have left the group that it was started in.
		_ = syscall.Kill(r.pid, syscall.SIGKILL)
	}
}
