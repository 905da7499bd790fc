package job

import (
	"context"
	"os"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
)

// run runs the job. Its error carries the exit status, and any message that has yet to be printed.
func run(o *options, signals chan os.Signal, joining *others) error {
	ctx, stopWatching := interruptible(signals)
	ctx, err := joining.gather(ctx, o)
	if err != nil {
		return err
	}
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
	if err := joining.connect(ctx, s); err != nil {
		return err
	}
	if err := s.prepare(ctx); err != nil {
		return err
	}
	stopWatching()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	j := newJob(s)
	joining.watch(j)
	return j.run(signals, deadline)
}

func (o *options) timedOut() proto.ExitError {
	return proto.Errorf(proto.StatusTimeout, "timed out after %v", o.timeout)
}
