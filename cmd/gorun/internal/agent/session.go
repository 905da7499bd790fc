package agent

import (
	"context"
	"io"
	"net"
	"os"

	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// ServeWorker is the local worker's process. Its standard input is a socket to the agent.
func ServeWorker() error {
	conn, err := net.FileConn(os.Stdin)
	if err != nil {
		return err
	}
	return offload.ServeSession(conn)
}

// openSession returns the session with this host's worker, or nil for --dpu off.
// local leads to the worker's process, if the plan calls for one.
func (a *agent) openSession(ctx context.Context, values settings.Values, local io.ReadWriteCloser) (*offload.Session, error) {
	plan := a.plan
	spec := offload.Spec{
		Secret: plan.Secret, Ranks: plan.Size, Index: plan.Index, Host: plan.Host,
		MultiHost: plan.MultiHost, LocalSize: len(plan.Ranks), Settings: values, ServiceSecret: plan.DPUSecret,
		Inspect: plan.Inspect, Sampled: a.workerSampled,
	}
	switch plan.DPU {
	case settings.DPUOff:
		return nil, nil
	case settings.DPULocal, "":
		spec.Ancestor = os.Getpid()
		return offload.OpenSession(local, spec)
	}
	return offload.Dial(ctx, plan.DPU, spec)
}
