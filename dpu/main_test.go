package dpu_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A member is one rank of a test's job.
type member struct {
	*testing.T
	ctx   context.Context
	world *mpi.Comm
	w     *dpu.Worker
	me    int
}

// everywhere runs f on n ranks with each transport and placement. All must give the same results.
func everywhere(t *testing.T, n int, f func(r member)) {
	t.Helper()
	testjob.Each(t, testjob.Placements(), n, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		w, err := world.Worker(ctx)
		if err != nil {
			return err
		}
		f(member{t, ctx, world, w, world.Rank()})
		return world.Barrier(ctx)
	})
}

func (r member) ok(err error) {
	r.Helper()
	require.NoError(r, err)
}

func (r member) barrier() {
	r.Helper()
	r.ok(r.world.Barrier(r.ctx))
}

// buffer returns memory that a local worker can map, or else memory of the heap.
func buffer[T any](r member, n int, allocated bool) []T {
	if !allocated {
		return make([]T, n)
	}
	buf, err := dpu.Allocate[T](r.w, n)
	r.ok(err)
	return buf
}

func pattern(seed, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(seed + i + i>>8 + i>>16)
	}
	return b
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
