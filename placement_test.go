package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

// bothLevels names the transports for within hosts and between them.
var bothLevels = map[bool]string{true: "sm,tcp", false: "tcp"}[runtime.GOOS == "linux"]

// placements returns different ways to put n ranks on hosts, each with a letter for every rank.
func placements(n int) []string {
	r := rand.New(rand.NewPCG(*seed, uint64(n)))
	var all []string
	for _, hostOf := range []func(rank int) int{
		func(int) int { return 0 },
		func(rank int) int { return rank },
		func(rank int) int { return rank / 2 },
		func(rank int) int { return rank % 3 },
		func(rank int) int { return int(math.Sqrt(float64(rank))) }, // 1, 3 and 5 ranks
		func(rank int) int { return r.IntN(min(rank+1, 5)) },
	} {
		hosts := make([]byte, n)
		for rank := range hosts {
			hosts[rank] = 'a' + byte(hostOf(rank))
		}
		all = append(all, string(hosts))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func onPlacements(t *testing.T, n int, f func(ctx context.Context, t *testing.T, world *mpi.Comm)) {
	for _, hosts := range testjob.Sample(t, placements(n)) {
		t.Run(hosts, func(t *testing.T) {
			keepGoing(t, bothLevels, strings.Split(hosts, ""), func(ctx context.Context, world *mpi.Comm) { f(ctx, t, world) })
		})
	}
}

// A formula spells out how it was computed.
type formula [64]byte

func bracket(a, b formula) formula { return newFormula("(" + a.String() + b.String() + ")") }

func newFormula(text string) (f formula) {
	f[0] = byte(copy(f[1:], text))
	return f
}

func (f formula) String() string { return string(f[1:][:f[0]]) }

func TestReductionsFollowOneTreeOnAnyHosts(t *testing.T) {
	for n, tree := range map[int]string{
		2: "(ab)", 3: "((ab)c)", 6: "(((ab)(cd))(ef))", 8: "(((ab)(cd))((ef)(gh)))", 13: "((((ab)(cd))((ef)g))(((hi)(jk))(lm)))",
	} {
		onPlacements(t, n, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
			for _, each := range []int{1, 600 / n} {
				send := slices.Repeat([]formula{newFormula(fmt.Sprintf("%c", 'a'+world.Rank()))}, each*n)
				check := func(got []formula, err error) {
					assert.NoError(t, err)
					assert.Equal(t, []formula{newFormula(tree)}, slices.Compact(got), "%d for each rank", each)
				}
				all, reduced, part := make([]formula, each*n), make([]formula, each*n), make([]formula, each)
				check(all, mpi.AllreduceFunc(ctx, world, send, all, bracket))
				check(part, mpi.ReduceScatterFunc(ctx, world, send, part, bracket))
				if err := mpi.ReduceFunc(ctx, world, send, reduced, bracket, n-1); world.Rank() == n-1 || err != nil {
					check(reduced, err)
				}
			}
		})
	}
}

func TestFloatSumsHaveTheSameBitsOnAnyHosts(t *testing.T) {
	var first sync.Map
	onPlacements(t, 7, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		r := rand.New(rand.NewPCG(*seed, uint64(world.Rank())))
		for _, n := range []int{3, 1000, 150_001} {
			buf, started := make([]float64, n), make([]float64, n)
			for i := range buf {
				buf[i] = r.NormFloat64()
			}
			assert.NoError(t, second(mpi.Iallreduce(world, buf, started, mpi.Sum).Wait(ctx)))
			assert.NoError(t, mpi.Allreduce(ctx, world, buf, buf, mpi.Sum))
			want, _ := first.LoadOrStore(n, buf)
			assert.True(t, slices.Equal(want.([]float64), buf) && slices.Equal(buf, started), "length %d", n)
		}
	})
}

func TestBarrierHoldsEveryRankOnAnyHosts(t *testing.T) {
	const size, rounds = 7, 100
	var entered sync.Map
	onPlacements(t, size, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		count, _ := entered.LoadOrStore(t, new(atomic.Int64))
		for passed := int64(1); passed <= rounds; passed++ {
			count.(*atomic.Int64).Add(1)
			assert.NoError(t, world.Barrier(ctx))
			assert.GreaterOrEqual(t, count.(*atomic.Int64).Load(), passed*size)
		}
	})
}

func TestOnlyLeadersSendBetweenHosts(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux do ranks share memory")
	}
	hosts := strings.Split("abacabcaadaaaaaaaaaaaaaab", "")
	keepGoing(t, bothLevels, hosts, func(ctx context.Context, world *mpi.Comm) {
		for _, n := range []int{1, 4000} {
			one, all := make([]float64, n), make([]float64, n*len(hosts))
			require.NoError(t, mpi.WaitAll(ctx, world.Ibarrier()))
			require.NoError(t, mpi.Bcast(ctx, world, all, 0))
			require.NoError(t, mpi.Allreduce(ctx, world, all, all, mpi.Sum))
			require.NoError(t, mpi.Reduce(ctx, world, all, all, mpi.Sum, 0))
			require.NoError(t, mpi.ReduceScatter(ctx, world, all, one, mpi.Sum))
			require.NoError(t, mpi.Allgather(ctx, world, one, all))
			require.NoError(t, mpi.Gather(ctx, world, one[:1], all[:len(hosts)], 0))
			require.NoError(t, mpi.Scatter(ctx, world, all[:len(hosts)], one[:1], 0))
			require.NoError(t, mpi.Alltoall(ctx, world, all[:len(hosts)], all[:len(hosts)]))
		}
		owner := (*rank.Comm)(world).Owner()
		owner.Engine.Lock()
		flows := owner.Report().Flows
		owner.Engine.Unlock()
		leads := func(rank int) bool { return slices.Index(hosts, hosts[rank]) == rank }
		between := 0
		for _, f := range flows {
			if hosts[f.To] != hosts[world.Rank()] {
				between++
				assert.True(t, leads(world.Rank()) && leads(f.To), "rank %d sent to rank %d", world.Rank(), f.To)
			} else {
				assert.Less(t, f.Bytes, int64(100), "within a host, only the board's handle is sent")
			}
		}
		assert.Equal(t, leads(world.Rank()), between > 0)
	})
}

// The others wait long enough to suspect a disagreement: for a board to be made, for a post, and for room to post.
func TestWaitingForAStragglerConnectsNobodyToIt(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux do ranks share memory")
	}
	const ranks, straggler = 16, 8
	keepGoing(t, bothLevels, oneHost(ranks), func(ctx context.Context, world *mpi.Comm) {
		descriptors := func() int {
			var open []os.DirEntry
			err := world.Barrier(ctx)
			if err == nil && world.Rank() == 0 { // counting takes a descriptor too
				open, err = os.ReadDir("/proc/self/fd")
			}
			require.NoError(t, errors.Join(err, world.Barrier(ctx)))
			return len(open)
		}
		c, err := world.Dup(ctx)
		require.NoError(t, err)
		before := descriptors()
		for _, calls := range []int{0, 0, 200} {
			if world.Rank() == straggler {
				time.Sleep(250 * time.Millisecond)
			}
			for root := range calls {
				require.NoError(t, mpi.Bcast(ctx, c, []int{1}, root%straggler))
			}
			require.NoError(t, c.Barrier(ctx))
		}
		// A connection takes two, and goes one way. Each rank may make one to the rank from which it awaits the board's
		// handle.
		assert.Less(t, descriptors(), before+3*ranks)
	})
}

func TestLargeBlocksOfAnExchangeAreReadWithoutMessagesIfTheKernelAllows(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux do ranks share memory")
	}
	for _, forbidden := range []string{"0", "1"} {
		mpitest.Run(t, 3, func(ctx context.Context, world *mpi.Comm) error {
			owner := (*rank.Comm)(world).Owner()
			sent := func() (bytes int64) {
				owner.Engine.Lock()
				defer owner.Engine.Unlock()
				for _, f := range owner.Report().Flows {
					bytes += f.Bytes
				}
				return bytes
			}
			// Messages serve until each rank has fetched the others' tables of keys, which it does not wait for.
			for round, quiet := 0, []bool{false}; !quiet[0] && (forbidden == "0" || round < 3); round++ {
				before, tr := sent(), newTrial(ctx, world, rand.New(rand.NewPCG(*seed, uint64(round))), 500_000)
				tr.inPlace = false
				got, want, err := modelAlltoall(tr, round%2 == 1)
				require.NoError(t, tr.verdict("Alltoall", round%2 == 1, got, want, err))
				quiet[0] = sent() == before
				require.NoError(t, mpi.Allreduce(ctx, world, quiet, quiet, mpi.And))
				assert.False(t, quiet[0] && forbidden == "1")
			}
			return nil
		}, mpitest.Transports("self", "sm"), mpitest.Setting(settings.NoSingleCopy, forbidden))
	}
}
