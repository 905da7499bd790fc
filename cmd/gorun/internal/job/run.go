package job

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
)

// run runs the job. Its error carries the exit status, and any message that has yet to be printed.
func run(o *options) error {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	// With SIGPIPE handled, a closed pipe shows as a write error and does not kill gorun.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx, stopWatching := interruptible(signals)
	s, err := newSetup(ctx, o)
	if err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}
	defer s.hangup()

	// The clock starts after the build, so that a cold build cache cannot use up the time.
	var deadline time.Time
	if o.timeout > 0 {
		deadline = time.Now().Add(o.timeout)
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, deadline, o.timedOut())
		defer cancel()
	}
	if err := s.prepare(ctx); err != nil {
		return err
	}
	stopWatching()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return newJob(s).run(signals, deadline)
}

func (o *options) timedOut() proto.ExitError {
	return proto.Errorf(proto.StatusTimeout, "timed out after %v", o.timeout)
}

func interrupted(sig syscall.Signal) proto.ExitError {
	status := proto.KilledBy(sig)
	return proto.Errorf(status.Code, "interrupted by %s", status.Signal)
}

// interruptible returns a context that a signal ends, for the time before there are ranks to pass it to.
func interruptible(signals <-chan os.Signal) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case sig := <-signals:
				if sig != syscall.SIGUSR1 && sig != syscall.SIGUSR2 {
					cancel(interrupted(sig.(syscall.Signal)))
				}
			case <-stopped:
				return
			}
		}
	}()
	return ctx, func() { stopped <- struct{}{} }
}
