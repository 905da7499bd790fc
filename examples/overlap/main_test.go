package main

import (
	"context"
	"testing"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
)

// run fails unless the data arrives, intact, while the rank is computing. test/dpu runs it between real processes.
func TestTheExchangeNeedsNoCall(t *testing.T) {
	testjob.Each(t, testjob.Placements(), 2, func(ctx context.Context, _ *testing.T, world *mpi.Comm) error {
		return run(ctx, world, 2)
	})
}
