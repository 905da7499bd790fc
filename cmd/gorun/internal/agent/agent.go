// Package agent runs one host's part of a job: it starts the ranks and the DPU worker, relays messages between them
// and gorun, and leaves no process behind. It speaks package proto to package job above it, and package boot's
// messages to the ranks below it.
//
// An agent leads a session of its own. If gorun dies, the agent sweeps that
// session; if the agent dies, the process that started it does.
package agent

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot/control"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// shortWait bounds the waits for what should follow at once, such as a process's exit after it has closed its
// connection, or the end of its output after its exit.
const shortWait = time.Second

// An agent's fields belong to the goroutine in run. Others reach them through post.
type agent struct {
	gorun  *control.Conn
	plan   proto.Plan
	events *pool.Inbox[func()]
	// ready does not change once the ranks have started.
	ready prepared

	ranks  []*rank
	worker worker
	// broadcasts is replayed to ranks that connect late.
	broadcasts []any
	// released says that all ranks have finished, so hanging up is no sign of death.
	released bool
	input    *pool.Inbox[[]byte]
	// endInput tells gorun how much of the last Input the rank has read.
	endInput func()
	// deliveries holds gorun's answers to Build and Want while the job runs.
	deliveries *pool.Inbox[any]

	// credits holds a token for each Output that gorun has yet to take.
	credits [proto.Streams]chan struct{}
	pipes   []*os.File
	pumps   sync.WaitGroup
	swept   atomic.Bool

	// afterWrap holds the functions to call once the ranks have sent their traces and profiles.
	afterWrap []func()
	profiles  profiles

	// adopting says that the kernel makes the agent the parent of its orphaned descendants.
	adopting bool
	// signalled says that gorun is ending the job, and will send Kill in due course.
	// terminating says that the reason is a failure.
	signalled, terminating bool
	killed                 chan struct{}
	done                   bool
}

// Main serves the gorun at the other end of standard input and output, and returns an exit status.
func Main() int {
	proc.KeepIgnoring()
	ctx, stop := untilStopped()
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	a := &agent{
		gorun: control.New(os.Stdin, os.Stdout), events: pool.NewInbox[func()](), input: pool.NewInbox[[]byte](),
		deliveries: pool.NewInbox[any](), adopting: proc.AdoptOrphans(), killed: make(chan struct{}), endInput: func() {},
	}
	defer a.removeCoverDirs()
	for s := range a.credits {
		a.credits[s] = make(chan struct{}, outputWindow)
	}
	// If the agent fails, it reports the cause before it kills the ranks or closes their socket. Otherwise gorun would
	// blame the ranks.
	listener, cleanup, err := control.Listen()
	if err == nil {
		defer cleanup()
		err = a.serve(ctx, listener)
	}
	if err != nil && ctx.Err() != nil {
		name, _ := os.Hostname() // until the plan has come
		err = fmt.Errorf("the agent on host %s was told to stop: %w", cmp.Or(a.plan.Host, name), context.Cause(ctx))
	}
	if err != nil {
		a.gorun.Send(proto.AsExitError(err))
		a.sweep()
		a.gorun.Flush(shortWait)
		return proto.StatusFailed
	}
	return 0
}

func (a *agent) serve(ctx context.Context, listener *net.UnixListener) (err error) {
	a.gorun.Send(proto.Ready{Version: proto.Version, Room: proto.OwnRoom()})
	a.ready, err = a.prepare(ctx)
	if err != nil {
		return err
	}
	a.gorun.Send(proto.Prepared{})
	start, err := expect[proto.Start](ctx, a.duringSetup)
	if err != nil {
		return err
	}
	passOnIgnored(start.Ignored)
	input, err := a.openInput(start)
	if err != nil {
		return err
	}

	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	go func() {
		for range children {
			a.post(func() { a.reap() })
		}
	}()
	a.planWorker(ctx)
	if err := a.startRanks(a.ready, listener.Addr().String(), input); err != nil {
		return err
	}
	go a.accept(listener)
	go a.listen()
	return a.run(ctx)
}

// run handles events until gorun hangs up.
func (a *agent) run(ctx context.Context) error {
	for {
		event, err := a.events.Take(ctx)
		switch {
		case a.done && err != nil:
			return nil
		case err != nil || ctx.Err() != nil:
			return cmp.Or(err, ctx.Err())
		}
		event()
	}
}

func (a *agent) post(event func()) { a.events.Add(event) }

func (a *agent) after(d time.Duration, event func()) {
	time.AfterFunc(d, func() { a.post(event) })
}

func (a *agent) listen() {
	for {
		m, err := a.gorun.Receive(context.Background())
		if err != nil {
			a.events.End(err)
			return
		}
		a.post(func() { a.fromGorun(m) })
	}
}

func (a *agent) fromGorun(m any) {
	switch m := m.(type) {
	case proto.Broadcast:
		a.broadcast(m.Message)
	case proto.Directory:
		if addresses, err := shareDirectory(m.Packed); err != nil {
			a.gorun.Send(proto.Errorf(proto.StatusFailed, "on host %s: %v", a.plan.Host, err))
		} else {
			a.broadcast(addresses)
		}
	case proto.Describe:
		a.describeRanks(m.Serial)
		a.describeWorker(m.Serial)
	case proto.Incomplete:
		a.worker.incomplete = true
		a.chooseProgram()
	case proto.Built, proto.Chunk:
		a.deliveries.Add(m)
	case proto.Input:
		a.input.Add(m.Data)
	case proto.OutputTaken:
		<-a.credits[m.Stream]
	case proto.SampleTaken:
		a.sampleTaken(m.Rank)
	case proto.ProfileTaken:
		a.profileTaken(m.Size)
	case proto.Signal:
		a.forward(unix.SignalNum(m.Name))
	case proto.Probe:
		a.probe(m)
	case proto.Evict:
		a.evict(a.rank(m.Rank))
	case proto.Terminate:
		a.terminate()
	case proto.Kill:
		a.kill()
	case proto.Stop:
		a.stop()
	}
}

// stop ends the worker and whatever the ranks left running, and delivers the last output.
func (a *agent) stop() {
	// Children of a wrapper script may still be writing, or handling the signal that ended it.
	var limit <-chan time.Time
	if !a.signalled {
		limit = time.After(shortWait)
	}
	drained := make(chan struct{})
	go func() {
		a.pumps.Wait()
		close(drained)
	}()
	a.worker.expectExit()
	a.worker.abandon()
	go func() {
		report := a.closeWorker()
		select {
		case <-drained:
		case <-limit:
		case <-a.killed:
		}
		a.post(a.sweep)
		<-drained
		a.post(func() {
			a.endInput()
			a.afterProfiles(func() {
				a.sendCoverage()
				a.done = true
				a.gorun.Send(proto.Done{Worker: report})
			})
		})
	}()
}

// sweep kills every descendant.
func (a *agent) sweep() {
	a.worker.expectExit()
	if more := a.reap(); more || !a.adopting {
		proc.Sweep(os.Getpid())
		a.reap()
	}
	a.swept.Store(true)
	for _, pipe := range a.pipes {
		_ = pipe.SetReadDeadline(time.Now().Add(shortWait))
	}
}

// reap collects the children that have ended, and reports whether others remain.
func (a *agent) reap() (more bool) {
	return proc.Reap(func(pid int, ws syscall.WaitStatus) {
		if pid == a.worker.pid && a.worker.status == nil {
			a.workerExited(proto.StatusOf(ws))
		}
		for _, r := range a.ranks {
			if r.pid == pid && r.status == nil {
				a.exited(r, proto.StatusOf(ws))
			}
		}
	})
}
