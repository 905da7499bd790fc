package coll_test

import (
	"bytes"
	"context"
	"errors"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/mpitest"
)

func TestATableIsCopiedWhenNoDescriptorIsLeftToShareIt(t *testing.T) {
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	const width = 8 << 10
	mpitest.Run(t, 3, func(ctx context.Context, world *mpi.Comm) error {
		c := (*rank.Comm)(world)
		for _, descriptors := range []uint64{limit.Cur, 0, limit.Cur} {
			err := errors.Join(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: descriptors, Max: limit.Max}), world.Barrier(ctx))
			c.Owner().Engine.Lock()
			call := c.Begin(ctx, coll.Signature{Name: "a table"})
			table := coll.NewTable(call, bytes.Repeat([]byte{byte(c.Rank())}, width))
			err = errors.Join(err, call.End())
			c.Owner().Engine.Unlock()
			if err != nil {
				return err
			}
			assert.Equal(t, descriptors > 0, table.Shared())
			for rank := range world.Size() {
				row := make([]byte, width)
				table.Read(row, rank)
				assert.Equal(t, width, bytes.Count(row, []byte{byte(rank)}))
			}
		}
		return nil
	}, mpitest.Transports("self", "sm"))
}
