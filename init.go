package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/rank"
)

// Init joins the job and returns the communicator of all its ranks. Without a
// launcher that is a world of one. The rank leaves by closing the world.
//
// A program with procedures (see osc.NewProc) is also started as its own DPU worker, with the same arguments. In that
// process Init turns into the worker, and does not return.
func Init(ctx context.Context, opts ...Option) (*Comm, error) {
	if ctx == nil {
		return nil, wrap.Op("Init", progress.ErrNilContext)
	}
	offload.StandIn(offload.AsProgramWorker)
	launcher, err := boot.Detect(ctx)
	if err != nil {
		return nil, wrap.Op("Init", err)
	}
	world, err := rank.Start(ctx, launcher, configure(opts).settings)
	return (*Comm)(world), wrap.Op("Init", err)
}

// Run is Init, main and Close. If any of them fails it prints the error and ends
// the whole job with status 1. A panic ends the job too, by ending this process.
func Run(main func(ctx context.Context, world *Comm) error, opts ...Option) {
	ctx := context.Background()
	world, err := Init(ctx, opts...)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer world.core().Owner().SaveTrace() // in case main panics
	if main == nil {
		err = wrap.Op("Run", errNilFunc)
	} else {
		err = main(ctx, world)
	}
	if err == nil {
		// main may have closed the world itself.
		err = world.Close(ctx)
		if errors.Is(err, ErrClosed) {
			err = nil
		}
		if _, printed := errors.AsType[*rank.DisagreementError](err); printed {
			os.Exit(1) //nolint:gocritic // Close has saved the trace, and every other rank exits too
		}
	}
	if err != nil {
		world.Abort(1, err)
	}
}

// Abort prints cause and ends the whole job, not only c's ranks, with the exit status code, or with 1
// if code is not between 1 and 255. It does not return. Under mpitest it fails the test, and ends
// the calling goroutine in place of the process.
func (c *Comm) Abort(code int, cause error) {
	if cause == nil {
		cause = errors.New("aborted")
	}
	code = boot.Failure{Code: code}.Status()
	if !c.valid() {
		fmt.Fprintln(os.Stderr, cause)
		os.Exit(code)
	}
	rank := c.core().Owner()
	cause = rank.Explain(cause)
	if !rank.Supervised() {
		fmt.Fprintf(os.Stderr, "rank %d: %v\n", rank.Process.Self, cause)
	}
	rank.Abort(code, cause)
	if rank.Process.InProcess {
		runtime.Goexit()
	}
	os.Exit(code)
}
