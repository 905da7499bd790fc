package mpi

import (
	"context"

	"github.com/gorun-hpc/mpi/dpu"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/offload/client"
)

// Worker gives direct use of the DPU workers of c's ranks: see package dpu.
// It is collective, and each call makes a space of tagged messages of its own.
func (c *Comm) Worker(ctx context.Context) (*dpu.Worker, error) {
	if !c.valid() {
		return nil, wrap.Op("Worker", errNilComm)
	}
	rank := c.core().Owner()
	rank.Engine.Lock()
	defer rank.Engine.Unlock()
	var domain *client.Domain
	domain = client.NewDomain(rank.Port, rank.Initiator, func() { rank.Forget(domain) })
	rank.Keep(domain)

	call := c.core().Begin(ctx, coll.Signature{Name: "Worker"})
	domain.Join(ctx, call)
	if err := call.End(); err != nil {
		rank.Forget(domain)
		return nil, wrap.Op("Worker", err)
	}
	return (*dpu.Worker)(domain), nil
}
