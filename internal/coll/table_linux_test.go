package coll_test

import (
	"bytes"
	"context"
	"os"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/mpitest"
)

// checkTable makes a large table, and reports whether this rank's is shared.
func checkTable(ctx context.Context, t *testing.T, world *mpi.Comm) bool {
	const width = 8 << 10
	c := (*rank.Comm)(world)
	c.Owner().Engine.Lock()
	defer c.Owner().Engine.Unlock()
	call := c.Begin(ctx, coll.Signature{Name: "a table"})
	table := coll.NewTable(call, bytes.Repeat([]byte{byte(c.Rank())}, width))
	require.NoError(t, call.End())
	for rank := range world.Size() {
		row := make([]byte, width)
		table.Read(row, rank)
		assert.Equal(t, width, bytes.Count(row, []byte{byte(rank)}))
	}
	return table.Shared()
}

func TestATableIsCopiedWhenNoDescriptorIsLeftToShareIt(t *testing.T) {
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	mpitest.Run(t, 3, func(ctx context.Context, world *mpi.Comm) error {
		for _, descriptors := range []uint64{limit.Cur, 0, limit.Cur} {
			require.NoError(t, world.Barrier(ctx))
			require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: descriptors, Max: limit.Max}))
			assert.Equal(t, descriptors > 0, checkTable(ctx, t, world))
		}
		return nil
	}, mpitest.Transports("self", "sm"))
}

func TestATableIsSentToAMemberThatCannotMapIt(t *testing.T) {
	coll.FailFirstImport(t)
	var private atomic.Int32
	mpitest.Run(t, 4, func(ctx context.Context, world *mpi.Comm) error {
		if !checkTable(ctx, t, world) {
			private.Add(1)
		}
		return nil
	}, mpitest.Transports("self", "sm"))
	assert.EqualValues(t, 1, private.Load())
}

// Linux lets a process have 65,530 mappings, and a program with a large heap may go long without a collection.
func TestTablesDoNotPileUpBetweenCollections(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	const tables = 3000
	mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
		for range tables {
			require.True(t, checkTable(ctx, t, world))
		}
		return nil
	}, mpitest.Transports("self", "sm"))
	mappings, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	assert.Less(t, bytes.Count(mappings, []byte("gorun-table")), tables)
}
