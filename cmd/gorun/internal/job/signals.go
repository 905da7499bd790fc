package job

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// watchSignals returns the signals that gorun acts on.
func watchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, proc.Heeded(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2)...)
	// SIGQUIT only asks a running job for a report, which a script that has started gorun with "&" may want too.
	signal.Notify(signals, syscall.SIGQUIT)
	// With SIGPIPE handled, a closed pipe shows as a write error and does not kill gorun.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	return signals
}

// ignoredSignals returns the value of proto.Start.Ignored.
func ignoredSignals() (names []string) {
	for _, sig := range proc.Ignored() {
		names = append(names, unix.SignalName(sig))
	}
	return names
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
				if sig != syscall.SIGUSR1 && sig != syscall.SIGUSR2 && !slices.Contains(proc.Ignored(), sig.(syscall.Signal)) {
					cancel(interrupted(sig.(syscall.Signal)))
				}
			case <-stopped:
				return
			}
		}
	}()
	return ctx, func() { stopped <- struct{}{} }
}
