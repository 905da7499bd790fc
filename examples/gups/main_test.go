package main

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
)

func serial(words int) []uint64 {
	table := make([]uint64, words)
	for i := range table {
		table[i] = uint64(i)
	}
	value := uint64(1)
	for range 4 * words {
		carry := int64(value) < 0
		value <<= 1
		if carry {
			value ^= 7
		}
		table[value%uint64(words)] ^= value
	}
	return table
}

func TestAgreesWithSerial(t *testing.T) {
	for _, c := range []struct{ ranks, words int }{{1, 1 << 10}, {3, 1 << 14}, {4, 1 << 12}, {5, 2}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			want := checksum(serial(c.words), 0)
			testjob.Each(t, testjob.Placements(), c.ranks, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
				got, err := run(ctx, world, c.words)
				assert.Equal(t, want, got.checksum)
				assert.Zero(t, got.errors)
				return err
			})
		})
	}
}

func TestVerificationFindsWrongWords(t *testing.T) {
	table := serial(256)
	table[100]++
	table[200]++
	assert.EqualValues(t, 0, verify(table[:100], 0, 256, 1024))
	assert.EqualValues(t, 2, verify(table[100:], 100, 256, 1024))
}
