package offload

import (
	"errors"
	"slices"

	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/internal/trace"
	"github.com/gorun-hpc/mpi/pml"
)

// A shard is one thread of a Standalone. To the rest of the job it is a worker like any other.
type shard struct {
	*worker.Worker
	assignment
	meter *progress.Meter
}

// openShard returns a shard that has yet to start.
func openShard(config bml.Config, a assignment, budget *worker.Budget, quota *worker.Quota, recorder *trace.Recorder) (*shard, error) {
	process, err := bml.Open(config)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(process.Transports(), func(t *bml.Transport) bool { return t.Reach <= process.JobReach() }) {
		return nil, errors.Join(ErrNoTransport, process.Close())
	}
	process.Engine.Trace = recorder
	messages, err := pml.New(process)
	if err != nil {
		return nil, errors.Join(err, process.Close())
	}
	w := InstallWorker(worker.Resources{
		Process: process, Messages: messages, Updates: rma.NewUpdater(process), Sync: rma.NewSyncer(process), Budget: budget, Quota: quota,
	})
	return &shard{Worker: w, assignment: a}, nil
}

// count adds the shard's counters to the others', and returns its load.
func (s *shard) count(issued, executed *trace.Counters) trace.Shard {
	s.Process.Engine.Lock()
	defer s.Process.Engine.Unlock()
	issued.AddRows(s.Process.Issued.Rows())
	executed.AddRows(s.Executed.Rows())
	busy, lifetime := s.meter.Read()
	return trace.Shard{Ranks: s.ranks, Busy: busy, Lifetime: lifetime}
}

func (s *shard) held() map[string]int {
	s.Process.Engine.Lock()
	defer s.Process.Engine.Unlock()
	return s.Held()
}
