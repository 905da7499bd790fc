package boot

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"
)

// A rollCall looks for ranks that have ended while this one is in Init. The ranks have no
// connections to each other yet, and most launchers would let them wait in a barrier for ever.
type rollCall struct {
	// period is the time between two looks by any of the ranks, of which this one takes number turn in every turns.
	period      time.Duration
	turn, turns int
	// look returns who is absent, or nil if nobody is or it cannot tell.
	look func(ctx context.Context) error
	// patience returns how long a rank may be absent because it has yet to be started.
	patience func(ctx context.Context) time.Duration
	// cheap says that all ranks may look at once.
	cheap bool
}

// run returns who is absent, or nil once ctx has ended.
func (c rollCall) run(ctx context.Context) error {
	for wait := c.turn + 1; sleep(ctx, time.Duration(wait)*c.period); wait = c.turns {
		if c.look(ctx) == nil || !sleep(ctx, c.patience(ctx)) {
			continue
		}
		if err := c.look(ctx); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// sleep reports whether ctx has outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// callRoll ends the job if a rank is found to have ended before stop is called.
func callRoll(s store, rank int, calls []rollCall) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	for _, c := range calls {
		go func() {
			if err := c.run(ctx); err != nil {
				endJob(s, rank, err)
			}
		}()
	}
	return stop
}

// explain adds who is absent to an error of the store. A death fails a PMIx fence under Slurm, with a status that names no cause.
// The process may not have ended yet, and may be on another host, so a rank that finds nobody gives the others time to.
func explain(ctx context.Context, calls []rollCall, err error) error {
	i := slices.IndexFunc(calls, func(c rollCall) bool { return c.cheap })
	if i < 0 {
		return err
	}
	for range 4 {
		if absent := calls[i].look(ctx); absent != nil {
			return fmt.Errorf("%w: %w", absent, err)
		}
		if !sleep(ctx, calls[i].period) {
			break
		}
	}
	return err
}

// moment is the patience for a launcher that reports only real ends, or forks all of a host's ranks at once.
func moment(context.Context) time.Duration { return time.Second }

// localRollCall counts the children of the launcher's daemon on this host.
func localRollCall(daemon, localRank, localSize int) rollCall {
	return rollCall{
		period: 500 * time.Millisecond, turn: localRank, turns: max(localSize, 1), patience: moment, cheap: true,
		look: func(context.Context) error {
			// This rank is one of them, so a count of none says only that /proc hides them.
			if living := livingChildren(daemon); living > 0 && living < localSize {
				host, _ := os.Hostname()
				return fmt.Errorf("%d of the %d ranks on host %s ended before or during Init", localSize-living, localSize, host)
			}
			return nil
		},
	}
}

// hydraRollCalls returns none under another launcher.
func hydraRollCalls() []rollCall {
	proxy := ancestor("hydra_pmi_proxy")
	if proxy == 0 {
		return nil
	}
	return []rollCall{localRollCall(proxy, envNumber("MPI_LOCALRANKID"), envNumber("MPI_LOCALNRANKS"))}
}

// envNumber returns 0 for a variable that is not a number.
func envNumber(name string) int {
	n, _ := envInt(name)
	return n
}
