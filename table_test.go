package mpi_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/osc"
)

// Rows of these widths make a private table, a shared one, and one whose rows travel unpacked.
const narrowRow, wideRow, hugeRow = 12, 3 << 10, 200 << 10

func rowOf(rank, width int) []byte { return bytes.Repeat([]byte{byte(rank), 1, 2}, width/3) }

// newTable makes a table, and checks its rows unless that fails.
func newTable(ctx context.Context, t *testing.T, world *mpi.Comm, width int) (coll.Table, error) {
	c := (*rank.Comm)(world)
	c.Owner().Engine.Lock()
	defer c.Owner().Engine.Unlock()
	call := c.Begin(ctx, coll.Signature{Name: "a table"})
	table := coll.NewTable(call, rowOf(c.Rank(), width))
	if err := call.End(); err != nil {
		return table, err
	}
	for rank := range world.Size() {
		row := make([]byte, table.Width())
		table.Read(row, rank)
		assert.True(t, bytes.Equal(rowOf(rank, width), row), "row %d on rank %d", rank, c.Rank())
	}
	return table, nil
}

func TestAHostsRanksShareALargeTable(t *testing.T) {
	for _, hosts := range placements(7) {
		t.Run(hosts, func(t *testing.T) {
			keepGoing(t, bothLevels, strings.Split(hosts, ""), func(ctx context.Context, world *mpi.Comm) {
				hasNeighbours := runtime.GOOS == "linux" && strings.Count(hosts, hosts[world.Rank():][:1]) > 1
				for _, width := range []int{narrowRow, wideRow, hugeRow} {
					table, err := newTable(ctx, t, world, width)
					assert.NoError(t, err)
					assert.Equal(t, hasNeighbours && width != narrowRow, table.Shared(), "rows of %d on rank %d", width, world.Rank())
				}
			})
		})
	}
}

// dieDuring has the ranks repeat a step, and kills one of them at some point.
func dieDuring(t *testing.T, hosts []string, victim int, step func(context.Context, *mpi.Comm) error) {
	delay := time.Duration(rand.New(rand.NewPCG(*seed, uint64(victim))).IntN(3000)) * time.Microsecond
	keepGoing(t, bothLevels, hosts, func(ctx context.Context, world *mpi.Comm) {
		err := step(ctx, world)
		if world.Rank() == victim {
			killed := make(chan struct{})
			time.AfterFunc(delay, func() { kill(world); close(killed) })
			defer func() { <-killed }()
		}
		for err == nil {
			err = step(ctx, world)
		}
		if world.Rank() != victim {
			assert.ErrorIs(t, err, mpi.ErrPeerFailed, "rank %d", world.Rank())
		}
	})
}

func TestADeathFailsTheMakingOfATable(t *testing.T) {
	for _, width := range []int{narrowRow, wideRow} {
		for victim := range 6 {
			t.Run(fmt.Sprintf("width=%d,victim=%d", width, victim), func(t *testing.T) {
				dieDuring(t, strings.Split("aaabbc", ""), victim, func(ctx context.Context, world *mpi.Comm) error {
					_, err := newTable(ctx, t, world, width)
					return err
				})
			})
		}
	}
}

// The larger job's descriptions fill a shared table.
func TestADeathFailsTheOpeningOfAWindow(t *testing.T) {
	for _, n := range []int{4, 48} {
		for _, victim := range []int{1, 2} {
			t.Run(fmt.Sprintf("n=%d,victim=%d", n, victim), func(t *testing.T) {
				dieDuring(t, slices.Repeat([]string{"a", "b"}, n/2), victim, func(ctx context.Context, world *mpi.Comm) error {
					w, err := osc.Allocate[int](ctx, world, world.Rank())
					for rank := 0; rank < n && err == nil; rank++ {
						assert.Equal(t, rank, w.Len(rank))
					}
					return err
				})
			})
		}
	}
}
