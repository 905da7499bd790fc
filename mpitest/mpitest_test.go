package mpitest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Under -race this also shows that a barrier orders the ranks' use of the test's own variables.
func TestJobsRunSideBySide(t *testing.T) {
	for _, c := range testjob.Placements() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			sizes := make([]int, 4)
			mpitest.Run(t, len(sizes), func(ctx context.Context, world *mpi.Comm) error {
				sizes[world.Rank()] = world.Size()
				err := world.Barrier(ctx)
				assert.Equal(t, []int{4, 4, 4, 4}, sizes)
				return err
			}, c.Options...)
		})
	}
}

// A verdict keeps what a job would have failed its test with.
type verdict struct {
	testing.TB
	text string
}

func (v *verdict) Fatalf(format string, args ...any) { v.text = fmt.Sprintf(format, args...) }

func failureOf(t *testing.T, n int, f func(context.Context, *mpi.Comm) error, opts ...mpitest.Option) string {
	v := &verdict{TB: t}
	mpitest.Run(v, n, f, opts...)
	return v.text
}

func TestTheRankThatFailedIsNamed(t *testing.T) {
	for want, fail := range map[string]func() error{
		"rank 2: out of luck":               func() error { return errors.New("out of luck") },
		"rank 2: panic: out of luck":        func() error { panic("out of luck") },
		"rank 2: stopped without returning": func() error { runtime.Goexit(); return nil },
	} {
		assert.Contains(t, failureOf(t, 4, func(ctx context.Context, world *mpi.Comm) error {
			switch world.Rank() {
			case 0:
				return nil
			case 1:
				return world.Barrier(ctx)
			case 2:
				return fail()
			}
			// Not even a rank that ignores the job's context is left hanging.
			_, err := mpi.Recv[int](context.Background(), world, nil, 2, 0)
			return err
		}), "mpitest: "+want)
	}
}

func TestAStuckJobSaysWhatEachRankWaitsFor(t *testing.T) {
	text := failureOf(t, 2, func(ctx context.Context, world *mpi.Comm) error {
		if err := mpi.Send(ctx, world, []int{1}, 1-world.Rank(), 41); err != nil {
			return err
		}
		_, err := mpi.Recv[int](ctx, world, nil, 1-world.Rank(), 42)
		return err
	}, mpitest.Timeout(2*time.Second))
	assert.Regexp(t, `(?s)stuck after 2s.*rank 0.*in mpi.Recv at \S+mpitest_test.go:\d+ for: receive from rank 1 with tag 42.*8 bytes from rank 1 with tag 41.*rank 1`, text)
}

func TestWhichWorkerEachRankGets(t *testing.T) {
	for _, c := range []struct {
		dpu, threads string
		want         []int
	}{
		{"", "", []int{0, 1, 2}}, {"auto", "", []int{0, 1, 2}}, {"off", "2", []int{0, 1, 2}},
		{"local", "", []int{3, 3, 3}}, {"", "2", []int{3, 6, 6}}, {"remote", "9", []int{3, 6, 9}},
	} {
		got := make([]int, 3)
		mpitest.Run(t, len(got), func(_ context.Context, world *mpi.Comm) error {
			got[world.Rank()] = int((*rank.Comm)(world).Owner().Port.Worker)
			return nil
		}, mpitest.DPU(c.dpu), mpitest.Setting("GORUN_DPU_THREADS", c.threads))
		assert.Equal(t, c.want, got, "%+v", c)
	}
}

func TestBadJobs(t *testing.T) {
	nothing := func(context.Context, *mpi.Comm) error { return nil }
	assert.Contains(t, failureOf(t, 0, nothing), "at least one rank")
	assert.Contains(t, failureOf(t, 1, nil, nil), "nil function")
	assert.Contains(t, failureOf(t, 2, nothing, mpitest.Transports("smoke")), `unknown transport "smoke"`)
	assert.Contains(t, failureOf(t, 1, nothing, mpitest.Transports("self"), mpitest.DPU("local")), "no allowed transport reaches the DPU worker")
	assert.Empty(t, failureOf(t, 1, nothing, mpitest.Transports("self"), mpitest.Setting("GORUN_DPU_THREADS", "2")), "auto needs no worker")
	assert.Contains(t, failureOf(t, 1, nothing, mpitest.DPU("off"), mpitest.Setting("GORUN_DPU_THREADS", "0")), "want a number, 1 or more")
	assert.Empty(t, failureOf(t, 2, func(ctx context.Context, world *mpi.Comm) error { return world.Close(ctx) }), "a rank may close its world itself")
}
