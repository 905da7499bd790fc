package mpi_test

import (
	"context"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/mpitest"
)

// Package datatype tests the conversions and the arithmetic on every value.

func ExampleFloat16() {
	h := mpi.NewFloat16(0.1)
	fmt.Printf("%v has the bits %#x\n", h, uint16(h))
	fmt.Println(mpi.NewFloat16(2049), mpi.NewFloat16(1e5), mpi.NewBFloat16(1e5))
	// Output:
	// 0.099975586 has the bits 0x2e66
	// 2048 +Inf 99840
}

func TestHalvesPrintAsNumbers(t *testing.T) {
	assert.Equal(t, "[1 -2 -0 65504 5.9604645e-08 -Inf NaN]", fmt.Sprint([]mpi.Float16{0x3c00, 0xc000, 0x8000, 0x7bff, 1, 0xfc00, 0x7e00}))
	assert.Equal(t, "[1 -2 -0 3.140625 -Inf NaN]", fmt.Sprint([]mpi.BFloat16{0x3f80, 0xc000, 0x8000, 0x4049, 0xff80, 0x7fc0}))
}

func reducesHalves[H ~uint16](ctx context.Context, t *testing.T, c *mpi.Comm, h func(float32) H) {
	v, nan := [3]H{h(6), h(-0.5), h(-2)}, h(float32(math.NaN()))
	for i, op := range []mpi.Op{mpi.Sum, mpi.Prod, mpi.Min, mpi.Max} {
		want := h([]float32{3.5, 6, -2, 6}[i])
		reduces(ctx, t, c, op, v, want)
		reduces(ctx, t, c, op, [3][4]H{{v[0], v[1], v[2], v[0]}, {v[1], v[2], v[0], nan}, {v[2], v[0], v[1], v[0]}}, [4]H{want, want, want, nan})
	}
	for _, op := range []mpi.Op{mpi.And, mpi.Or, mpi.Xor} {
		assert.ErrorContains(t, mpi.Allreduce(ctx, alone(ctx, t, c), v[:], v[:], op), fmt.Sprintf("%v is not defined for %T", op, nan))
	}

	// This is long enough to be split among the ranks, and ends in less than a vector.
	const n = 4*large + 7
	send, got, sums, prefixes := make([]H, n), make([]H, n), make([]H, n), make([]H, n)
	for i := range send {
		x, ranks := float32(i%41-20)/4, float32(c.Rank()+1)
		send[i], sums[i], prefixes[i] = h(x*ranks), h(x*6), h(x*ranks*(ranks+1)/2)
	}
	require.NoError(t, mpi.Allreduce(ctx, c, send, got, mpi.Sum))
	assert.Equal(t, sums, got)
	require.NoError(t, mpi.Scan(ctx, c, send, got, mpi.Sum))
	assert.Equal(t, prefixes, got)
}

// alone gives a call that fails a communicator of its own.
func alone(ctx context.Context, t *testing.T, c *mpi.Comm) *mpi.Comm {
	self, err := c.Split(ctx, c.Rank(), 0)
	require.NoError(t, err)
	return self
}

func TestReductionsOfHalves(t *testing.T) {
	onRanks(t, 3, func(ctx context.Context, t *testing.T, c *mpi.Comm) error {
		reducesHalves(ctx, t, c, mpi.NewFloat16)
		reducesHalves(ctx, t, c, mpi.NewBFloat16)
		return nil
	})
}

func TestHalvesAreScalarsOfTheirOwn(t *testing.T) {
	type weight[H any] struct {
		Index int32
		Value H
	}
	type defined mpi.Float16
	mpitest.Run(t, 1, func(ctx context.Context, c *mpi.Comm) error {
		for text, err := range map[string]error{
			"mpi.Float16 was sent to a buffer of uint16":       carry[mpi.Float16, uint16](ctx, c, 4),
			"mpi.Float16 was sent to a buffer of mpi.BFloat16": carry[[4]mpi.Float16, mpi.BFloat16](ctx, c, 4),
			"uint16 was sent to a buffer of mpi.BFloat16":      carry[uint16, mpi.BFloat16](ctx, c, 4),
			"uint16 was sent to a buffer of mpi.Float16":       carry[defined, mpi.Float16](ctx, c, 4),
			"struct{int32; mpi.Float16}":                       carry[weight[mpi.Float16], weight[uint16]](ctx, c, 4),
			"struct{int32; mpi.BFloat16}":                      carry[weight[mpi.BFloat16], weight[mpi.Float16]](ctx, c, 4),
		} {
			assert.ErrorIs(t, err, mpi.ErrType, text)
			assert.ErrorContains(t, err, text)
		}
		assert.NoError(t, carry[[4]mpi.Float16, mpi.Float16](ctx, c, 4))
		assert.NoError(t, carry[mpi.BFloat16, struct{ X, Y mpi.BFloat16 }](ctx, c, 4))
		assert.NoError(t, carry[mpi.BFloat16, byte](ctx, c, 4))
		assert.NoError(t, carry[defined, uint16](ctx, c, 4))
		return nil
	})
}

func disagree[A, B any](t *testing.T, text string) {
	mpitest.Run(t, 2, func(ctx context.Context, c *mpi.Comm) (err error) {
		if c.Rank() == 0 {
			err = mpi.Allreduce(ctx, c, make([]A, 1), make([]A, 1), mpi.Sum)
		} else {
			err = mpi.Allreduce(ctx, c, make([]B, 1), make([]B, 1), mpi.Sum)
		}
		assert.ErrorIs(t, err, mpi.ErrType)
		assert.ErrorContains(t, err, text)
		return nil
	})
}

func TestCollectivesTellHalvesApart(t *testing.T) {
	disagree[mpi.Float16, mpi.BFloat16](t, "mpi.Float16 against mpi.BFloat16")
	disagree[[4]mpi.Float16, [4]uint16](t, "disagree on the element type")
}
