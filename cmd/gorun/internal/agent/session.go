package agent

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// openSession returns the session with this host's worker, or nil if that is inside the ranks.
// local leads to the worker's process, if the plan calls for one.
func (a *agent) openSession(ctx context.Context, values settings.Values, rankCPUs [][]int, local io.ReadWriteCloser) (*offload.Session, error) {
	plan := a.plan
	spec := offload.Spec{
		Secret: plan.Secret, Ranks: plan.Size, Index: plan.Index, Host: plan.Host,
		MultiHost: plan.MultiHost, LocalSize: len(plan.Ranks), Settings: values, ServiceSecret: plan.DPUSecret,
		Inspect: plan.Inspect, Sampled: a.workerSampled,
	}
	switch {
	case offload.IsService(plan.DPU):
		return offload.Dial(ctx, plan.DPU, spec)
	case !plan.LocalWorker:
		return nil, nil
	}
	spec.Ancestor, spec.RankCPUs = os.Getpid(), rankCPUs
	if plan.DPU == settings.DPULocal {
		return offload.OpenSession(local, spec)
	}
	// Under auto the worker takes only the CPUs that the ranks leave, and the job can do without it.
	spec.DefaultThreads = max(proc.CPUs()-len(plan.Ranks), 1)
	session, err := offload.OpenSession(local, spec)
	if errors.Is(err, offload.ErrNoTransport) {
		return nil, nil
	}
	return session, err
}
