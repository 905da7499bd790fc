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

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/boot"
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

// growth bounds what an operation may cost the busiest of 1,024 ranks beyond what it costs the busiest of 64.
var growth = map[string]struct {
	// messages is for each doubling of the job.
	messages int
	// bytes and memory are in words for each further rank. Of the memory, the job's layout takes 1.5 words, and the
	// world's tables 1. At these sizes most of the rest is for the further peers, and the further ranks on the host.
	bytes, memory int
}{
	"Init":              {0, 2, 3},
	"Barrier":           {5, 1, 6},
	"Bcast":             {2, 1, 7},
	"Allreduce, 8 B":    {2, 1, 7},
	"Allreduce, 64 KiB": {8, 4, 8},
	"Split":             {2, 5, 9},
	// A host's leader receives and passes on a row of 20 words for each rank, into a table that the host shares.
	"Allocate": {12, 45, 12},
	"Fence":    {6, 1, 13},
	"Drain":    {10, 1, 14},
	"Shrink":   {32, 1, 12},
	"Close":    {12, 1, 14},
}

func TestGrowth(t *testing.T) {
	small, large := shape{64, 8}, shape{1024, 32}
	before := costs(t, small, operations)
	if testing.Short() {
		return // which has checked the results
	}
	const word = 8
	doublings, further, onHost := log2(large.ranks)-log2(small.ranks), large.ranks-small.ranks, large.ranksOn(0)
	for i, after := range costs(t, large, operations) {
		atMost := func(what string, got, limit int) {
			assert.LessOrEqual(t, got, limit, "%s: %s", after.name, what)
		}
		// Each of a worker's ranks has two origins.
		atMost("a worker's connections", after.worker.connections, 2*onHost+log2(large.ranks))
		each := 12
		if after.name == "Close" { // a rank reports each peer that leaves before it, and gets an answer
			each = 2 * after.rank.connections
		}
		atMost("a worker's messages", after.worker.messages, each*onHost)
		atMost("a worker's bytes", after.worker.bytes, 100*each*onHost)
		atMost("a worker's further memory", after.worker.memory-before[i].worker.memory, 4<<10*(onHost-small.ranksOn(0)))
		limit := growth[after.name]
		atMost("a rank's connections", after.rank.connections, 2*log2(large.ranks))
		atMost("a rank's further messages", after.rank.messages-before[i].rank.messages, limit.messages*doublings)
		atMost("a rank's further bytes", after.rank.bytes-before[i].rank.bytes, limit.bytes*word*further)
		atMost("a rank's further memory", after.rank.memory-before[i].rank.memory, limit.memory*word*further)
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

// slowNews is a launcher that takes its time to tell each rank of a death.
type slowNews struct{ boot.Launcher }

func (l slowNews) Watch(o boot.Observer) { l.Launcher.Watch(slowObserver{o}) }

type slowObserver struct{ boot.Observer }

func (o slowObserver) RankFailed(rank int, cause error) {
	time.Sleep(20 * time.Millisecond)
	o.Observer.RankFailed(rank, cause)
}

// A host's leader hears of a death first and gives the board up, while the others there still wait for its post.
func TestSlowNewsOfADeathAddsFewConnections(t *testing.T) {
	s, start := shape{96, 3}, operations[0]
	start.before = func(m *member, _ context.Context) error {
		m.launcher.Launcher = slowNews{m.launcher.Launcher}
		return nil
	}
	die := func(m *member, ctx context.Context) error {
		if m.id < s.ranks-1 {
			assert.ErrorIs(t, m.world.Barrier(ctx), mpi.ErrPeerFailed)
			return nil
		}
		n := m.launcher.node
		n.mu.Lock()
		clear(n.peers) // so that only the launcher tells of it
		n.mu.Unlock()
		m.die()
		return nil
	}
	rows := costs(t, s, []operation{start, {name: "Barrier", run: (*member).barrier}, {name: "A death", run: die}})
	assert.LessOrEqual(t, rows[2].rank.connections, 2*log2(s.ranks))
}
