package rank

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// ownWorker reports whether the ranks have to find their worker themselves, because the launcher provides none.
func ownWorker(job boot.Job, values settings.Values) bool {
	return job.Worker == nil && !values.AutoDPU() && values[settings.DPU] != settings.DPUOff
}

// exchange publishes the addresses of this rank and its worker. It sets job.Worker if this host's first rank has found
// the worker.
func (r *Rank) exchange(ctx context.Context, job *boot.Job) (*directory.Directory, error) {
	own := ownWorker(*job, r.Process.Settings)
	entry := r.Process.Entry()
	entry.Workers = map[btl.PeerID][]byte{}
	if id, err := bml.IDOf(job.Worker); err == nil {
		entry.Workers[id] = job.Worker
	}
	if own && job.LocalRank == 0 {
		if err := r.openWorker(ctx, *job); err != nil {
			return nil, err
		}
		roster := r.session.Roster()
		for local, shard := range roster.ShardOf {
			id := offload.ShardID(job.Size, job.Rank, shard)
			entry.Shards, entry.Workers[id] = append(entry.Shards, id), roster.For(local)
		}
	}
	d, err := r.launcher.Exchange(ctx, entry)
	if err == nil && own {
		err = findWorker(d, job)
	}
	if err != nil {
		return nil, fmt.Errorf("exchange addresses: %w", err)
	}
	return d, nil
}

// findWorker looks up the shard that the host's first rank has assigned to this one, if there is any.
func findWorker(d *directory.Directory, job *boot.Job) error {
	shards, err := d.Shards(btl.PeerID(job.Rank))
	if err != nil || job.LocalRank >= len(shards) {
		return err
	}
	job.Worker, err = d.Address(shards[job.LocalRank])
	return err
}

// openWorker starts or dials this host's worker.
func (r *Rank) openWorker(ctx context.Context, job boot.Job) (err error) {
	spec := offload.Spec{
		Secret: job.Secret, Ranks: job.Size, Index: job.Rank, Host: job.Host,
		MultiHost: job.MultiHost, LocalSize: job.LocalSize, Settings: r.Process.Settings,
		Inspect: r.files.Wants(),
		Program: func(context.Context) (*offload.Program, error) {
			p, err := offload.OwnProgram()
			if p != nil && job.InProcess {
				p.Args = []string{p.Args[0], "-" + offload.TestFlag} // it must not run its tests
			}
			return p, err
		},
		Sampled: func(s trace.Sample, taken func()) {
			r.files.Add(trace.WorkerSource(int(offload.ShardID(job.Size, job.Rank, 0)), job.Size, job.Host), s, taken)
		},
	}
	placement := r.Process.Settings[settings.DPU]
	if placement == settings.DPULocal {
		r.session, err = offload.Spawn(ctx, spec)
	} else {
		name, _ := os.Hostname()
		r.session, err = offload.Dial(ctx, offload.AddressFor(placement, name), spec)
	}
	if err != nil {
		return fmt.Errorf("%s=%s: %w", settings.DPU, placement, err)
	}
	return nil
}

// watchWorker declares the worker lost when its session ends, which may be long before a link to it would fail.
func (r *Rank) watchWorker() {
	if err := r.session.Lost(); err != nil {
		r.Engine.Lock()
		defer r.Engine.Unlock()
		for _, address := range r.session.Roster().Addresses {
			if shard, bad := r.Process.Introduce(address); bad == nil {
				r.Process.Lose(shard, err)
			}
		}
		r.Engine.Push()
	}
}

// DescribeWorker returns a line for each procedure that has not returned, if this rank holds the worker's session. It
// needs no lock.
func (r *Rank) DescribeWorker(patience time.Duration) []string {
	if r.session == nil || r.closing.Load() {
		return nil
	}
	answer := make(chan []string, 1)
	r.session.Describe(func(lines []string) { answer <- lines })
	select {
	case lines := <-answer:
		return lines
	case <-time.After(patience):
		return []string{"does not answer"}
	}
}

// lossPatience is how long a service may take to clear up after a worker, and say why that has gone.
const lossPatience = 5 * time.Second

// Explain adds to a failure why the worker has gone, if this rank holds its session. The links to a worker break before a
// service can say that.
func (r *Rank) Explain(cause error) error {
	if r.session == nil || TroubleOf(cause) != boot.PeerLost {
		return cause
	}
	if loss := r.session.Loss(lossPatience); loss != nil && !errors.Is(cause, loss) {
		return fmt.Errorf("%w\nlost the DPU worker: %w", cause, loss)
	}
	return cause
}

// closeWorker ends the session, if this rank holds one. It ignores an error, which would cost only the worker's
// counters.
func (r *Rank) closeWorker() {
	if r.session != nil {
		_, _ = r.session.Close()
	}
}

// placeWorker returns the peer that will execute the appends and scatters to this rank.
func (r *Rank) placeWorker(job boot.Job) (btl.PeerID, error) {
	if err := offload.CheckSettings(r.Process.Settings); err != nil {
		return 0, err
	}
	switch placement := r.Process.Settings[settings.DPU]; {
	case placement == settings.DPUOff:
	case r.Process.Shares(job.Worker, r.Process.JobReach()):
		return r.Process.Introduce(job.Worker)
	case r.Process.Settings.AutoDPU():
	case job.Worker == nil:
		return 0, fmt.Errorf("%s=%s: this host's first rank has no DPU worker; give all its ranks the same setting", settings.DPU, placement)
	default:
		return 0, fmt.Errorf("%s=%s: no allowed transport reaches the DPU worker", settings.DPU, placement)
	}
	limit, err := r.Process.Settings.Size(settings.DPUBuffer, settings.DefaultDPUBuffer)
	if err != nil {
		return 0, err
	}
	// The cap is the host's, whether one worker serves its ranks or each has its own.
	r.worker = offload.InstallWorker(worker.Resources{
		Process: r.Process, Messages: r.Messages, Updates: r.Updates, Sync: r.Sync,
		Budget: worker.NewBudget(limit / max(job.LocalSize, 1)), Quota: worker.NewQuota(r.Process.Settings),
	})
	return r.Process.Self, nil
}
