package job

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
)

// watchSignals returns the signals that gorun acts on.
func watchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	// With SIGPIPE handled, a closed pipe shows as a write error and does not kill gorun.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	return signals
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
