package offload

import (
	"context"
	"errors"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/trace"
	"github.com/gorun-hpc/mpi/pml"
)

// ErrNoTransport means that ranks would have no way to reach the worker.
var ErrNoTransport = errors.New("no allowed transport reaches the DPU worker")

// A Standalone is a running worker with transports of its own, as opposed to one that is installed in a rank.
type Standalone struct {
	worker *worker.Worker
	// serving ends, with the cause, when the worker can serve no more.
	serving context.Context
	feed    *trace.Feed
}

// StartStandalone starts a worker in this process.
func StartStandalone(spec Spec) (*Standalone, error) {
	if spec.Remote {
		spec.Settings = withTransports(spec.Settings, func(f btl.Factory) bool { return f.Reach != btl.SameHost })
	}
	limit, err := spec.Settings.Size(settings.DPUBuffer, settings.DefaultDPUBuffer)
	if err != nil {
		return nil, err
	}
	process, err := bml.Open(bml.Config{
		Self: btl.PeerID(spec.Ranks + spec.Index), Ranks: max(spec.Ranks, 1), LocalRanks: spec.LocalSize, Ancestor: spec.Ancestor,
		Host: spec.Host, MultiHost: spec.MultiHost, InProcess: spec.InProcess, Secret: spec.Secret, Settings: spec.Settings,
	})
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(process.Transports(), func(t *bml.Transport) bool { return t.Reach <= process.JobReach() }) {
		return nil, errors.Join(ErrNoTransport, process.Close())
	}
	feed := trace.StartFeed(spec.Inspect, spec.Ranks)
	process.Engine.Trace = feed.Recorder()
	messages, err := pml.New(process)
	if err != nil {
		feed.Close()
		return nil, errors.Join(err, process.Close())
	}
	serving, stop := context.WithCancelCause(context.Background())
	process.OnFailure(func(peer btl.PeerID, err error) {
		if peer == bml.Everyone {
			stop(err)
		}
	})
	w := &Standalone{InstallWorker(process, messages, rma.NewUpdater(process), worker.NewBudget(limit)), serving, feed}
	w.worker.Remote = spec.Remote
	process.Start(nil)
	return w, nil
}

// Address returns what ranks need in order to reach the worker.
func (w *Standalone) Address() []byte { return w.worker.Process.Address() }

// Report returns the worker's counters so far.
func (w *Standalone) Report() trace.Stats {
	process := w.worker.Process
	process.Engine.Lock()
	defer process.Engine.Unlock()
	return trace.Stats{Issued: process.Issued.Rows(), Executed: w.worker.Executed.Rows(), Buffer: w.worker.Budget.Fill()}
}

// Held returns the numbers of things that the worker holds for its job, by their names.
func (w *Standalone) Held() map[string]int {
	process := w.worker.Process
	process.Engine.Lock()
	defer process.Engine.Unlock()
	return w.worker.Held()
}

// Close stops the worker and frees all that the job held.
func (w *Standalone) Close() error {
	defer w.feed.Close()
	return w.worker.Process.Close()
}
