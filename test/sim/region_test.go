package sim

import (
	"context"
	"slices"

	"github.com/gorun-hpc/mpi/dpu"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// In a disrupted job each rank also has a region of package dpu, to which its left neighbour scatters.

func (a *actor) register() (err error) {
	if a.client, err = a.worker.NewClient(ctx); err != nil {
		return err
	}
	if _, err = a.client.CreateQueue(ctx, a.worker.RankAddress(a.left())); err != nil {
		return err
	}
	a.region.memory[a.id] = make([]int, 10)
	a.registered, err = dpu.Register(ctx, a.client, a.region.memory[a.id])
	return err
}

func (a *actor) deregister(ctx context.Context) (err error) {
	if a.id%2 == 0 {
		err = a.client.Deregister(ctx, a.registered)
	} else {
		err = a.client.Close(ctx)
	}
	a.region.memory[a.id] = a.reclaim(a.region.memory[a.id])
	return err
}

func (a *actor) writeRegion(int) {
	to := a.members[a.right()]
	if a.worker == nil || to.registered.Size == 0 {
		return
	}
	var conn *dpu.Conn
	r, buf := a.newRecord(len(a.region.memory[to.id]))
	a.next("scatter", a.region, to.id)
	err := a.call(a.lending(buf, nil, func(ctx context.Context) (err error) {
		if conn, err = a.worker.Connect(to.id, to.client.ID()); err != nil {
			return err
		}
		return conn.Scatter(ctx, []dpu.Write{{Address: to.registered.Address, Key: to.registered.Key, Data: raw.Bytes(buf)}}, 0)
	}))
	if err != nil || a.retry("flush", a.region, to.id, conn.Flush) != nil {
		return
	}
	if got := a.region.memory[to.id]; slices.Min(got) != r.stamp {
		a.failf("succeeded, but the region holds %v, want %d", got, r.stamp)
	}
}
