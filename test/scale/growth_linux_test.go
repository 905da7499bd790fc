package main

import (
	"context"
	"math/bits"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// costs runs a job on a clock that moves only while all ranks sleep, so that no count depends on the machine's load.
func costs(t *testing.T, s shape, operations []operation) (rows []row) {
	require.NoError(t, s.check())
	var table strings.Builder
	printHead(&table, s)
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.NoError(t, simulate(ctx, s, operations, func(r row) {
			rows = append(rows, r)
			r.print(&table)
		}))
	})
	t.Log(table.String())
	return rows
}

func log2(n int) int { return bits.Len(uint(n - 1)) }

func TestGrowth(t *testing.T) {
	costs(t, shape{64, 8}, operations)
	if !testing.Short() {
		costs(t, shape{1024, 32}, operations[:6])
	}
}

// A rank that has long waited asks after the one that it waits for, which may take a new connection.
func TestLateRanksAddNoConnections(t *testing.T) {
	s := shape{64, 2}
	inTurn := func(next step) step {
		return func(m *member, ctx context.Context) error {
			time.Sleep(time.Duration(m.id%s.ranksOn(0)) * 150 * time.Millisecond)
			return next(m, ctx)
		}
	}
	prompt := []operation{operations[0], {name: "Barrier", run: (*member).barrier}, {name: "Allreduce", run: allreduce(64 << 10)}}
	late := []operation{prompt[0], {name: "Barrier", run: inTurn(prompt[1].run)}, {name: "Allreduce", run: inTurn(prompt[2].run)}}
	want := costs(t, s, prompt)
	for i, r := range costs(t, s, late) {
		assert.Equal(t, want[i].rank.connections, r.rank.connections, r.name)
	}
}
