package mpi_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/mpitest"
)

// A search of the whole slice in every call would take many minutes.
func TestWaitAnyOverManyRequests(t *testing.T) {
	n := 300_000
	if testing.Short() {
		n /= 10
	}
	inOrder := make([]int, n)
	for i := range inOrder {
		inOrder[i] = i
	}
	for name, order := range map[string][]int{"in order": inOrder, "shuffled": rand.New(rand.NewPCG(1, 2)).Perm(n)} {
		t.Run(name, func(t *testing.T) {
			mpitest.Run(t, 1, func(ctx context.Context, world *mpi.Comm) error {
				reqs := make([]mpi.Request, n)
				for tag := range reqs {
					reqs[tag] = mpi.Irecv[byte](world, nil, 0, tag)
				}
				for _, tag := range order {
					if err := mpi.Send[byte](ctx, world, nil, 0, tag); err != nil {
						return err
					}
					if i, status, err := mpi.WaitAny(ctx, reqs); i != tag || status.Tag != tag || ctx.Err() != nil {
						require.Failf(t, "wrong request", "%d and %v for tag %d: %v", i, status, tag, err)
					}
				}
				i, _, err := mpi.WaitAny(ctx, reqs)
				assert.Equal(t, -1, i)
				return err
			})
		})
	}
}

func TestWaitAnyFindsRequestsThatWereMovedOrReplaced(t *testing.T) {
	onRanks(t, 1, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		const n = 500
		random, tags := rand.New(rand.NewPCG(3, 4)), 0
		// Two slices share the rank's hints.
		var reqs [2][n]mpi.Request
		var tagAt [2][n]int
		post := func(set, i int) {
			tags++
			reqs[set][i], tagAt[set][i] = mpi.Irecv[byte](world, nil, 0, tags), tags
		}
		for i := range 2 * n {
			post(i%2, i/2)
		}
		for range 2000 {
			set, i, j := random.IntN(2), random.IntN(n), random.IntN(n)
			reqs[set][i], reqs[set][j] = reqs[set][j], reqs[set][i]
			tagAt[set][i], tagAt[set][j] = tagAt[set][j], tagAt[set][i]
			if random.IntN(2) == 0 {
				i = random.IntN(n)
			}
			require.NoError(t, mpi.Send[byte](ctx, world, nil, 0, tagAt[set][i]))
			got, _, err := mpi.WaitAny(ctx, reqs[set][:])
			require.NoError(t, err)
			require.Equal(t, i, got)
			post(set, i)
		}
		reqs[0][77] = mpi.Isend[byte](world, nil, 0, -1)
		got, _, err := mpi.WaitAny(ctx, reqs[0][:])
		assert.Equal(t, 77, got)
		assert.ErrorContains(t, err, "negative")
		return nil
	})
}
