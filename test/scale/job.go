package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// values are the settings of every process. Those that wait must sleep, since thousands share a few CPUs.
var values = settings.Values{settings.BTL: transportName, settings.Spin: "0"}

// A job is the ranks and workers of one simulation.
type job struct {
	shape
	network *network
	members []*member
	workers []*offload.Standalone
	// inBarrier counts the ranks that have entered the barrier.
	inBarrier atomic.Int64
	over      atomic.Bool
}

// simulate runs some operations, the first of which is Init, and reports the cost of each.
func simulate(ctx context.Context, s shape, operations []operation, report func(row)) (err error) {
	j, secret := &job{shape: s, network: newNetwork(s.ranks + s.hosts)}, boot.NewSecret()
	networks.Store(secret, j.network)
	defer networks.Delete(secret)
	defer func() { err = errors.Join(err, j.close()) }()
	if err := j.place(secret); err != nil {
		return err
	}
	for _, op := range operations {
		r, err := j.measure(ctx, op)
		if err != nil {
			return fmt.Errorf("%s: %w", op.name, err)
		}
		report(r)
	}
	return nil
}

// place starts each host's worker, and gives its ranks their launchers.
func (j *job) place(secret [32]byte) error {
	group := boot.InProcess(j.ranks, secret, nil)
	for host := range j.hosts {
		name, size := fmt.Sprintf("host%04d", host), j.ranksOn(host)
		worker, err := offload.StartStandalone(offload.Spec{
			Secret: secret, Ranks: j.ranks, Index: host, Host: name, MultiHost: true, LocalSize: size,
			DefaultThreads: 1, InProcess: true, Settings: values,
		})
		if err != nil {
			return fmt.Errorf("start the worker of %s: %w", name, err)
		}
		j.workers = append(j.workers, worker)
		for local := range size {
			id := j.first(host) + local
			j.members = append(j.members, &member{job: j, id: id, launcher: &launcher{
				Launcher: group.Launcher(id), node: j.network.nodes[id], over: &j.over,
				job: boot.Job{
					Rank: id, Size: j.ranks, LocalRank: local, LocalSize: size, Host: name, MultiHost: true, Secret: secret,
					Worker: worker.Roster().For(local), InProcess: true,
				},
			}})
		}
	}
	return nil
}

// everywhere takes a step on all living ranks at once, and then waits until no message is on its way.
func (j *job) everywhere(ctx context.Context, s step) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var ranks sync.WaitGroup
	for _, m := range j.members {
		if m.dead {
			continue
		}
		ranks.Go(func() {
			if err := s(m, ctx); err != nil {
				fail(fmt.Errorf("rank %d: %w", m.id, err))
			}
		})
	}
	ranks.Wait()
	// Messages may be held back for a tick, so one quiet moment is not enough.
	for quiet := 0; quiet < 2 && ctx.Err() == nil; time.Sleep(settleTime) {
		if quiet++; j.network.inFlight.Load() > 0 {
			quiet = 0
		}
	}
	return context.Cause(ctx)
}

// settleTime is longer than the tick of a rank's engine.
const settleTime = 5 * time.Millisecond

// close ends the workers, and after a failure the ranks too.
func (j *job) close() (err error) {
	j.over.Store(true)
	for _, m := range j.members {
		if m.world != nil {
			(*rank.Comm)(m.world).Owner().Abort(1, errKilled) // which does nothing to a rank that has closed
		}
	}
	for _, w := range j.workers {
		err = errors.Join(err, w.Close())
	}
	return err
}
