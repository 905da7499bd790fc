package coll_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/mpitest"
)

// inTeams returns a copy of world that forms count teams.
func inTeams(ctx context.Context, t *testing.T, world *mpi.Comm, count int) *mpi.Comm {
	return altered(ctx, t, world, func(g *coll.Group) { g.SetTeams(count) })
}

// altered returns a copy of world whose group has been through change.
func altered(ctx context.Context, t *testing.T, world *mpi.Comm, change func(*coll.Group)) *mpi.Comm {
	c, err := world.Dup(ctx)
	require.NoError(t, err)
	inner := (*rank.Comm)(c)
	inner.Owner().Engine.Lock()
	defer inner.Owner().Engine.Unlock()
	call := inner.Begin(ctx, coll.Signature{})
	change(call.Group)
	require.NoError(t, call.End())
	return c
}

// A formula spells out how it was computed.
type formula [64]byte

func bracket(a, b formula) formula { return newFormula("(" + a.String() + b.String() + ")") }

func newFormula(text string) (f formula) {
	f[0] = byte(copy(f[1:], text))
	return f
}

func (f formula) String() string { return string(f[1:][:f[0]]) }

func TestTeamsDoNotChangeTheOrderOfOperations(t *testing.T) {
	for size, want := range map[int]string{
		2: "(ab)", 3: "(a(bc))", 6: "((a(bc))(d(ef)))", 7: "((a(bc))((de)(fg)))", 8: "(((ab)(cd))((ef)(gh)))",
		13: "(((a(bc))(d(ef)))(((gh)i)((jk)(lm))))",
	} {
		// Without a buffer every send waits for its receive.
		for _, buffer := range []string{"1", "1000000"} {
			mpitest.Run(t, size, func(ctx context.Context, world *mpi.Comm) error {
				for count := 1; count < 2*size; count *= 2 {
					buf := []formula{newFormula(fmt.Sprintf("%c", 'a'+world.Rank()))}
					require.NoError(t, mpi.AllreduceFunc(ctx, inTeams(ctx, t, world, count), buf, buf, bracket))
					assert.Equal(t, want, buf[0].String(), "%d teams", count)
				}
				return nil
			}, mpitest.Setting(settings.Buffer, buffer))
		}
	}
}

func TestBarrierHoldsEveryTeam(t *testing.T) {
	const size = 7
	var entered atomic.Int64
	mpitest.Run(t, size, func(ctx context.Context, world *mpi.Comm) error {
		var passed int64
		for count := 1; count <= 8; count *= 2 {
			c := inTeams(ctx, t, world, count)
			for range 20 {
				entered.Add(1)
				require.NoError(t, c.Barrier(ctx))
				passed++
				assert.GreaterOrEqual(t, entered.Load(), passed*size)
			}
		}
		return nil
	})
}

// One rank waits in a Scatterv, which sends nothing, so only what the others send to it can show the disagreement.
func TestEveryMemberOfATeamIsSentSomething(t *testing.T) {
	const size = 6
	mpitest.Run(t, size, func(ctx context.Context, world *mpi.Comm) error {
		for count := 1; count <= 4; count *= 2 {
			for odd := range size {
				c, err := inTeams(ctx, t, world, count), error(nil)
				if c.Rank() == odd {
					err = mpi.Scatterv[int](ctx, c, nil, nil, (odd+1)%size)
				} else {
					err = mpi.Allreduce[int](ctx, c, nil, nil, mpi.Sum)
				}
				assert.ErrorContains(t, err, "disagree on which collective comes next")
			}
		}
		return nil
	})
}

func TestTeamCount(t *testing.T) {
	assert.Equal(t, 64, coll.TeamCount(64, bml.Layout{Runs: 1}))
	assert.Equal(t, 4, coll.TeamCount(64, bml.Layout{Runs: 1, Crowded: true}))
	assert.Equal(t, 8, coll.TeamCount(64, bml.Layout{Runs: 8}))
}

// Only the leader hears from rank 0, so rank 1 depends on the leader to pass the failure on.
func TestEveryMemberLearnsThatOneFailedToMakeTheCommunicator(t *testing.T) {
	mpitest.Run(t, 3, func(ctx context.Context, world *mpi.Comm) error {
		parent := (*rank.Comm)(world)
		owner := parent.Owner()
		owner.Engine.Lock()
		call := parent.Begin(ctx, coll.Signature{Kind: coll.KindDup})
		id := owner.Reserve(call)
		coll.Barrier(call)
		assert.NoError(t, call.End())
		if world.Rank() == 0 {
			owner.Unreserve(id, context.Canceled)
			owner.Engine.Unlock()
			return world.Barrier(ctx)
		}
		child := owner.NewComm(id, "the child", parent.Members(), parent.Rank())
		child.Group().SetTeams(1)
		owner.Engine.Unlock()
		assert.ErrorContains(t, (*mpi.Comm)(child).Barrier(ctx), "rank 0 failed to make the communicator")
		return world.Barrier(ctx)
	}, mpitest.Timeout(20*time.Second))
}
