package boot

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// A livenessCheck looks for ranks that have ended while this one is in Init. The ranks have no connections to each
// other yet, and most launchers would let them wait in a barrier for ever.
type livenessCheck struct {
	// The ranks take turns, so that only one of them checks in each period. There are turns of them, and this rank is
	// number turn.
	period      time.Duration
	turn, turns int
	// find returns an error that says which ranks are missing, or nil if none is or it cannot tell.
	find func(ctx context.Context) error
	// startDelay returns how long a rank may be missing only because it has yet to be started.
	startDelay func(ctx context.Context) time.Duration
	// cheap says that all ranks may check at once.
	cheap bool
}

// run returns find's error once ranks have been missing for longer than startDelay, or nil once ctx has ended.
func (c livenessCheck) run(ctx context.Context) error {
	for wait := c.turn + 1; sleep(ctx, time.Duration(wait)*c.period); wait = c.turns {
		if c.find(ctx) == nil || !sleep(ctx, c.startDelay(ctx)) {
			continue
		}
		if err := c.find(ctx); err != nil && ctx.Err() == nil {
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

// startChecks ends the job if a rank is found to have ended before stop is called.
func startChecks(s store, rank int, checks []livenessCheck) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	for _, c := range checks {
		go func() {
			if err := c.run(ctx); err != nil {
				endJob(s, rank, err)
			}
		}()
	}
	return stop
}

// explain adds the missing ranks to an error of the store. Under Slurm a death fails a PMIx fence with a status that
// names no cause. The process may not have ended yet, or may be on another host, so a rank that finds none missing
// checks a few more times. That also gives the other ranks time to report it.
func explain(ctx context.Context, checks []livenessCheck, err error) error {
	i := slices.IndexFunc(checks, func(c livenessCheck) bool { return c.cheap })
	if i < 0 {
		return err
	}
	for range 4 {
		if absent := checks[i].find(ctx); absent != nil {
			return fmt.Errorf("%w: %w", absent, err)
		}
		if !sleep(ctx, checks[i].period) {
			break
		}
	}
	return err
}

// shortStartDelay is the startDelay for a launcher that reports only real ends, or forks all of a host's ranks at once.
func shortStartDelay(context.Context) time.Duration { return time.Second }

// localCheck counts the children of the launcher's daemon on this host.
func localCheck(daemon, localRank, localSize int) livenessCheck {
	return livenessCheck{
		period: 500 * time.Millisecond, turn: localRank, turns: max(localSize, 1), startDelay: shortStartDelay, cheap: true,
		find: func(context.Context) error {
			// This rank is itself one of the children, so a count of zero means only that /proc hides them.
			if living := len(proc.Children(daemon)); living > 0 && living < localSize {
				host, _ := os.Hostname()
				return fmt.Errorf("%d of the %d ranks on host %s ended before or during Init", localSize-living, localSize, host)
			}
			return nil
		},
	}
}

// hydraChecks returns none under another launcher.
func hydraChecks() []livenessCheck {
	proxy := ancestor("hydra_pmi_proxy")
	if proxy == 0 {
		return nil
	}
	return []livenessCheck{localCheck(proxy, envNumber("MPI_LOCALRANKID"), envNumber("MPI_LOCALNRANKS"))}
}

// envNumber returns 0 for a variable that is not a number.
func envNumber(name string) int {
	n, _ := envInt(name)
	return n
}
