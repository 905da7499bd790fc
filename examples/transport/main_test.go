package main

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/btl/btltest"
	"github.com/gorun-hpc/mpi/internal/testenv/caller"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

func TestMain(m *testing.M) { realjob.Main(m, "examples/transport") }

func TestConformance(t *testing.T) { btltest.Run(t, btltest.Registered(t, "socket")) }

func TestAnUnknownCaller(t *testing.T) { caller.Unknown(t, btltest.Registered(t, "socket")) }

func TestWindow(t *testing.T) {
	mpitest.Run(t, 3, func(ctx context.Context, world *mpi.Comm) error {
		squares, err := gatherSquares(ctx, world)
		assert.Equal(t, []int64{0, 1, 4}, squares)
		return err
	}, mpitest.Transports("self", "socket"))
}

func TestUnderGorun(t *testing.T) {
	job := realjob.Gorun(t, "-n", "4", "--btl", "self,socket", "--dpu", "off", "--stats", realjob.Path(t, "transport"))
	stdout, stats := realjob.Run(t, job, 0)
	assert.Equal(t, "squares: [0 1 4 9]\n", stdout)
	for _, op := range []string{"put", "get", "atomic"} {
		assert.Regexp(t, `socket +`+op+` +emulated +3 `, stats)
	}
}
