package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// jobEnv returns the environment that the worker's settings come from, which is that of the host's first rank.
func (a *agent) jobEnv() []string { return a.ready.commands[a.plan.Ranks[0].App].Env }

func (a *agent) autoDPU() bool { return settings.Values{settings.DPU: a.plan.DPU}.AutoDPU() }

func (a *agent) spec() offload.Spec {
	plan := a.plan
	return offload.Spec{
		Name:   filepath.Base(a.ready.commands[plan.Ranks[0].App].Path),
		Secret: plan.Secret, Ranks: plan.Size, Index: plan.Index, Host: plan.Host,
		MultiHost: plan.MultiHost, LocalSize: len(plan.Ranks), Settings: settings.FromEnviron(a.jobEnv()),
		Inspect: plan.Inspect, Sampled: a.workerSampled,
	}
}

// dialService returns the session with this host's godpu.
func (a *agent) dialService(ctx context.Context) (*offload.Session, error) {
	spec := a.spec()
	spec.ServiceSecret, spec.Program, spec.Build = a.plan.DPUSecret, a.worker.awaitProgram, a.buildProgram
	spec.Settings[settings.DPUProgram] = a.ready.dpuProgram
	return offload.Dial(ctx, a.plan.DPU, spec)
}

// openLocal returns the session with the process at the other end of conn, or nil if the worker is to be inside the
// ranks after all.
func (a *agent) openLocal(ctx context.Context, conn io.ReadWriteCloser) (*offload.Session, error) {
	spec := a.spec()
	spec.Ancestor, spec.RankCPUs = os.Getpid(), a.ready.cpus
	// Under auto the worker takes only the CPUs that the ranks leave, and the job can do without it.
	if a.autoDPU() {
		spec.DefaultThreads = max(proc.CPUs()-len(a.plan.Ranks), 1)
	}
	session, err := offload.OpenChild(ctx, conn, spec)
	if a.autoDPU() && errors.Is(err, offload.ErrNoTransport) {
		return nil, nil
	}
	return session, err
}
