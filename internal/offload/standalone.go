package offload

import (
	"context"
	"errors"
	"sync"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// ErrNoTransport means that ranks would have no way to reach the worker.
var ErrNoTransport = errors.New("no allowed transport reaches the DPU worker")

// A Standalone is a running worker with transports of its own, as opposed to one that is installed in a rank. It
// consists of shards that share no lock, each of which serves some of the host's ranks.
type Standalone struct {
	shards []*shard
	roster Roster
	budget *worker.Budget
	// serving ends, with the cause, when any shard can serve no more.
	serving context.Context
	stop    context.CancelCauseFunc
	feed    *trace.Feed
}

// StartStandalone starts a worker in this process.
func StartStandalone(spec Spec) (*Standalone, error) {
	plan, err := spec.plan()
	if err != nil {
		return nil, err
	}
	return startShards(spec, plan)
}

func startShards(spec Spec, plan []assignment) (*Standalone, error) {
	if spec.Remote {
		spec.Settings = withTransports(spec.Settings, func(f btl.Factory) bool { return f.Reach != btl.SameHost })
	}
	limit, err := spec.Settings.Size(settings.DPUBuffer, settings.DefaultDPUBuffer)
	if err != nil {
		return nil, err
	}
	serving, stop := context.WithCancelCause(context.Background())
	w := &Standalone{
		roster: Roster{ShardOf: make([]int, spec.LocalSize)}, budget: worker.NewBudget(limit),
		serving: serving, stop: stop, feed: trace.StartFeed(spec.Inspect, spec.Ranks, len(plan)),
	}
	quota := worker.NewQuota(spec.Settings)
	if spec.Memory != 0 {
		quota.OnChange = fitHeap(spec.Memory)
	}
	for i, a := range plan {
		s, err := openShard(spec.config(i), a, w.budget, quota, w.feed.ShardRecorder(i))
		if err != nil {
			return nil, errors.Join(ExplainPorts(err, spec.config(i).LocalRanks, len(plan)), w.Close())
		}
		s.Remote = spec.Remote
		s.Process.OnFailure(func(peer btl.PeerID, err error) {
			if peer == bml.Everyone {
				w.stop(err)
			}
		})
		s.meter = s.Process.StartWorker(a.cpus)
		w.shards, w.roster.Addresses = append(w.shards, s), append(w.roster.Addresses, s.Process.Address())
		for _, rank := range a.ranks {
			w.roster.ShardOf[rank] = i
		}
	}
	return w, nil
}

// Roster returns what ranks need in order to reach the worker.
func (w *Standalone) Roster() Roster { return w.roster }

// Report returns the worker's counters so far.
func (w *Standalone) Report() trace.Stats {
	var issued, executed trace.Counters
	loads := make([]trace.Shard, len(w.shards))
	for i, s := range w.shards {
		loads[i] = s.count(&issued, &executed)
	}
	return trace.Stats{Issued: issued.Rows(), Executed: executed.Rows(), Buffer: w.budget.Fill(), Shards: loads}
}

// Held returns the numbers of things that the worker holds for its job, by their names.
func (w *Standalone) Held() map[string]int {
	held := map[string]int{}
	for _, s := range w.shards {
		for name, n := range s.held() {
			held[name] += n
		}
	}
	return held
}

// Describe returns a line for each procedure that has not returned. Unlike Report, Held and Close it does not wait for
// those.
func (w *Standalone) Describe() (lines []string) {
	for _, s := range w.shards {
		if line := s.Activity.Describe(); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// Close stops the worker and frees all that the job held.
func (w *Standalone) Close() error {
	defer w.feed.Close()
	w.stop(btl.ErrClosed)
	// A transport may wait for its peers as it closes, so the shards wait together.
	var closing sync.WaitGroup
	errs := make([]error, len(w.shards))
	for i, s := range w.shards {
		closing.Go(func() { errs[i] = s.Process.Close() })
	}
	closing.Wait()
	return errors.Join(errs...)
}
