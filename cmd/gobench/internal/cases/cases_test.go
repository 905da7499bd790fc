package cases

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/testenv/testdevice"
	"github.com/gorun-hpc/mpi/mpitest"
)

func init() { DeclareProcedures() }

var brief = Options{Time: time.Millisecond, OpenDevice: func(int) (device.Device, error) { return faulting, nil }}

var faulting = testdevice.New("faulting")

// small stands in for the cases whose default size is slow to fill and check.
func small(name string) string {
	if name == "bandwidth" || name == "device" {
		return name + ":70000"
	}
	if strings.HasPrefix(name, "halo-") {
		return name + ":5"
	}
	if isKernel(name) {
		return fmt.Sprint(name, ":", smallBits)
	}
	return name
}

func runAll(t *testing.T, ranks int, specs []string, opts ...mpitest.Option) {
	t.Helper()
	mpitest.Run(t, ranks, func(ctx context.Context, world *mpi.Comm) error {
		for _, spec := range specs {
			c, err := Parse(small(spec))
			if err != nil {
				return err
			}
			result, err := c.Run(ctx, world, brief)
			if err != nil {
				return err
			}
			assert.Equal(t, small(spec), result.Case)
			switch {
			case spec == "memory":
				assert.Greater(t, result.Resident, 1e6)
			case spec != "startup" && world.Rank() == origin:
				assert.Positive(t, result.Ops, spec)
				assert.Positive(t, result.Seconds, spec)
				assert.Positive(t, result.TargetCPU, spec)
				assert.Greater(t, result.RanksCPU, result.TargetCPU, spec)
			}
			if spec == "device" && world.Rank() == origin {
				assert.InEpsilon(t, 70000*result.Ops/result.Seconds, result.Ratio*result.CopyBandwidth, 1e-9)
			}
		}
		return nil
	}, opts...)
}

func TestEveryCaseRunsAndVerifies(t *testing.T) {
	sized := []string{
		"pingpong:1", "pingpong:300001", "put:3", "get:100001", "allreduce:2", "allreduce:80000",
		"allreduce-slices:80000", "allreduce-func:80000", "threads:64",
	}
	pairs := slices.DeleteFunc(Names(), func(name string) bool { return name == "mixed" })
	t.Run("default", func(t *testing.T) { runAll(t, 2, slices.Concat(pairs, sized)) })
	t.Run("tcp with a worker", func(t *testing.T) {
		runAll(t, 2, pairs, mpitest.Transports("self", "tcp"), mpitest.DPU("local"))
	})
	t.Run("3 ranks", func(t *testing.T) { runAll(t, 3, []string{"mixed", "mixed"}) })
	for _, ranks := range []int{3, 8} {
		t.Run(fmt.Sprint("collectives on ", ranks), func(t *testing.T) {
			runAll(t, ranks, []string{"barrier", "bcast:1001", "allgather:1001", "alltoall:1001", "alltoallv:1001", "gatherv:1001", "scatterv:1001"})
		})
	}
	t.Run("8 ranks", func(t *testing.T) { runAll(t, 8, []string{"allreduce", "allreduce:4", "memory", "startup"}) })
}

// A library that did nothing would be the fastest, even if it had done the work once before.
func TestSkippedWorkFailsTheCheck(t *testing.T) {
	for _, name := range Names() {
		c, err := Parse(small(name))
		require.NoError(t, err)
		if c.kind.setup == nil || name == "barrier" { // a barrier has no data
			continue
		}
		t.Run(name, func(t *testing.T) {
			var caught atomic.Bool
			mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
				r := newRank(ctx, world, brief)
				w, err := c.kind.setup(r, c.param)
				if err == nil {
					err = r.batch(w, 1, new(tally))
				}
				if err != nil {
					return err
				}
				w.run = nothing
				err = r.batch(w, 1, new(tally))
				if errors.Is(err, errWrong) {
					caught.Store(true)
					return nil
				}
				return err
			})
			assert.True(t, caught.Load())
		})
	}
}

func TestACollectivesBatchCoversTheSlowestRank(t *testing.T) {
	const delay = 20 * time.Millisecond
	mpitest.Run(t, 3, func(ctx context.Context, world *mpi.Comm) error {
		w := collective(nil, func() error {
			if world.Rank() == 2 {
				time.Sleep(delay)
			}
			return nil
		}, nothing)
		var batch tally
		err := newRank(ctx, world, brief).batch(w, 1, &batch)
		assert.GreaterOrEqual(t, batch.wall, delay)
		return err
	})
}

func TestUnevenBlocksAverageTheSize(t *testing.T) {
	lengths := func(size, ranks, from int) (all []int) {
		for to := range ranks {
			all = append(all, unevenLen(size, ranks, from, to))
		}
		return all
	}
	assert.Equal(t, []int{48 << 10, 80 << 10}, lengths(64<<10, 2, 0))
	assert.Equal(t, []int{56 << 10, 72 << 10, 88 << 10, 40 << 10}, lengths(64<<10, 4, 1))
	assert.Equal(t, []int{8, 8, 8}, lengths(8, 3, 0))
}

func TestWrongNumberOfRanks(t *testing.T) {
	c, err := Parse("pingpong")
	require.NoError(t, err)
	mpitest.Run(t, 1, func(ctx context.Context, world *mpi.Comm) error {
		_, err := c.Run(ctx, world, brief)
		assert.ErrorContains(t, err, "pingpong: needs two ranks")
		return nil
	})
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"pong": "want one of allgather, allreduce", "": "unknown case", "append:4": "takes no number",
		"put:0": "from 1 to", "put:": "from 1 to", "put:1K": "from 1 to", "bandwidth:1000000000": "from 1 to 16777216",
		"allreduce-func:7": "from 8 to", "kmer:9": "from 10 to 26",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestPatternCoversEveryByte(t *testing.T) {
	for size := 1; size <= 20; size++ {
		buf := make([]byte, size)
		fill(buf, 5)
		require.NoError(t, expect(buf, 5))
		for i := range buf {
			buf[i]++
			require.ErrorIs(t, expect(buf, 5), errWrong, "byte %d of %d", i, size)
			buf[i]--
		}
	}
}

func TestScatterPlacesAreDistinct(t *testing.T) {
	taken := make([]bool, tableWords)
	for i := range uint32(blocks * burst) {
		if taken[place(i)] {
			t.Fatalf("place %d is taken twice", place(i))
		}
		taken[place(i)] = true
	}
}

func TestBatchSize(t *testing.T) {
	last := tally{steps: 100, wall: time.Millisecond}
	assert.Equal(t, 1, batchSize(tally{}, time.Second, 0), "the first")
	assert.Equal(t, 300, batchSize(last, 3*time.Millisecond, 0))
	assert.Equal(t, 1000, batchSize(last, time.Second, 0), "grows tenfold at most")
	assert.Equal(t, 512, batchSize(last, time.Second, 512))
	assert.Equal(t, 1, batchSize(last, -time.Second, 0))
}

func TestResultLine(t *testing.T) {
	r := Result{Case: "put:16", Ops: 4e6, Seconds: 0.2, TargetCPU: 0.001, RanksCPU: 0.3, WorkerCPU: 0.1, Workers: 1, Allocs: 3}
	assert.Equal(t, "case=put:16 ops=4000000 seconds=0.2 target_cpu=0.001 ranks_cpu=0.3 worker_cpu=0.1 workers=1 allocs=3 ns_per_op=50.0", fmt.Sprint(r))
	back, ok := ParseResult(r.String())
	assert.True(t, ok)
	assert.Equal(t, r, back)
	for _, line := range []string{"", "UCX WARN case=put", "case=put ops=12[host] warning"} {
		_, ok := ParseResult(line)
		assert.False(t, ok, line)
	}
}
