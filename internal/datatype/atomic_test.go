package datatype_test

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

func updateOf[T any](t *testing.T, op datatype.Op) datatype.Update {
	typ, err := datatype.Of[T]()
	require.NoError(t, err)
	return typ.Update(op)
}

// checkApply updates the middle one of three elements, which must leave its neighbours alone.
func checkApply[T any](t *testing.T, op datatype.Op, before, operand, want T) {
	t.Helper()
	mem, u := []T{before, before, before}, updateOf[T](t, op)
	var old T
	u.Apply(raw.Bytes(mem[1:2]), raw.BytesOf(&operand), raw.BytesOf(&old))
	assert.Equal(t, []T{before, want, before}, mem, op)
	assert.Equal(t, before, old, op)
}

func TestApplyAtTheEdgesOfTypes(t *testing.T) {
	checkApply[int8](t, datatype.Sum, 127, 1, -128)
	checkApply[uint8](t, datatype.Sum, 255, 2, 1)
	checkApply[int8](t, datatype.Min, 1, -1, -1)
	checkApply[uint8](t, datatype.Min, 1, 255, 1)
	checkApply[int16](t, datatype.Prod, -300, 300, -24464)
	checkApply[int32](t, datatype.Max, -1, math.MinInt32, -1)
	checkApply[uint64](t, datatype.Max, 1, 1<<63, 1<<63)
	checkApply[float32](t, datatype.Min, -1, -2, -2)
	checkApply(t, datatype.Sum, math.MaxFloat64, math.MaxFloat64, math.Inf(1))
	checkApply[complex64](t, datatype.Sum, 1+2i, 3-5i, 4-3i)
	checkApply[complex64](t, datatype.Prod, 1+2i, 3i, -6+3i)
	checkApply(t, datatype.Prod, 1+2i, 3i, -6+3i)
	checkApply(t, datatype.Xor, true, true, false)
	checkApply(t, datatype.Sum, [2]uint8{255, 0}, [2]uint8{1, 0}, [2]uint8{0, 0})
	checkApply(t, datatype.Replace, [3]uint8{1, 2, 3}, [3]uint8{4, 5, 6}, [3]uint8{4, 5, 6})
	checkApply(t, datatype.NoOp, [3]int32{1, 2, 3}, [3]int32{}, [3]int32{1, 2, 3})
}

// A loop that compared floats instead of their bits would never end on a NaN.
func TestApplyOnNaN(t *testing.T) {
	for _, op := range []datatype.Op{datatype.Sum, datatype.Min, datatype.Max} {
		mem := []float64{math.NaN(), 1}
		updateOf[float64](t, op).Apply(raw.Bytes(mem), raw.Bytes([]float64{1, math.NaN()}), nil)
		assert.True(t, math.IsNaN(mem[0]) && math.IsNaN(mem[1]), "%v gives %v", op, mem)
	}
}

func TestBytesOfOneWordChangeIndependently(t *testing.T) {
	mem, u := raw.Bytes(make([]uint32, 1)), updateOf[uint8](t, datatype.Sum)
	var adders sync.WaitGroup
	for i := range 8 {
		adders.Go(func() {
			for range 5000 {
				u.Apply(mem[i%4:][:1], []byte{byte(1 + i%4)}, nil)
			}
		})
	}
	adders.Wait()
	assert.Equal(t, []byte{10000 % 256, 20000 % 256, 30000 % 256, 40000 % 256}, mem)
}

func TestCompareSwapOfEachWidth(t *testing.T) {
	for _, width := range []int{1, 2, 4, 8} {
		mem := raw.Bytes([]uint64{0x0807060504030201, 0x100f0e0d0c0b0a09})
		want, word := slices.Clone(mem), mem[width:][:width]
		held := datatype.Bits(word)
		assert.Equal(t, held, datatype.CompareSwap(word, width, held+1, 0))
		assert.Equal(t, want, mem)
		assert.Equal(t, held, datatype.CompareSwap(word, width, held, 0))
		clear(want[width:][:width])
		assert.Equal(t, want, mem)
	}
}

func TestNarrowKeepsNumbersWhole(t *testing.T) {
	assert.Equal(t, 256, updateOf[[32]float64](t, datatype.Sum).Narrow().Size)
	assert.Equal(t, 8, updateOf[[33]float64](t, datatype.Sum).Narrow().Size)
	assert.Equal(t, 16, updateOf[[17]complex128](t, datatype.Prod).Narrow().Size)
	assert.Equal(t, 256, updateOf[[4096]byte](t, datatype.Replace).Narrow().Size)
}

func entries32(pairs ...uint64) (b []byte) {
	for pair := range slices.Chunk(pairs, 2) {
		b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(b, pair[0]), uint32(pair[1]))
	}
	return b
}

func TestScatterIsAllOrNothing(t *testing.T) {
	mem, u := make([]uint32, 3), updateOf[uint32](t, datatype.Replace)
	count, err := u.Scatter(raw.Bytes(mem), entries32(8, 1, 0, 2, 8, 3))
	require.NoError(t, err)
	assert.Equal(t, 3, count)
	for want, batch := range map[error][]byte{
		btl.ErrRange: entries32(0, 9, 12, 9), btl.ErrBadAtomic: entries32(0, 9, 2, 9), btl.ErrProtocol: entries32(0, 9, 4, 9)[:23],
	} {
		_, err := u.Scatter(raw.Bytes(mem), batch)
		assert.ErrorIs(t, err, want)
	}
	assert.Equal(t, []uint32{2, 0, 3}, mem)
}

// Whatever a peer sends, a scatter changes nothing or just what its entries name, as single updates would.
func FuzzScatter(f *testing.F) {
	for _, u := range []datatype.Update{
		{Op: datatype.Sum, Kind: datatype.Int32, Size: 4}, {Op: datatype.Replace, Size: 8}, {Op: datatype.Prod, Kind: datatype.Complex128, Size: 16},
		{Op: datatype.NoOp, Size: 1 << 47}, {Op: datatype.Min, Kind: datatype.Float64, Size: 4}, {Op: datatype.Replace, Kind: 200, Size: 4},
	} {
		header := make([]byte, datatype.UpdateSize)
		u.Put(header)
		f.Add(datatype.Bits(header), entries32(8, 5, 16, 6, 8, 7, 0, 0), uint8(0))
		f.Add(datatype.Bits(header), append(entries32(16, 5), 1, 2, 3, 4), uint8(4))
		f.Add(datatype.Bits(header), entries32(math.MaxUint64-3, 5), uint8(1))
	}
	f.Fuzz(func(t *testing.T, header uint64, entries []byte, shift uint8) {
		u, err := datatype.ParseUpdate(binary.LittleEndian.AppendUint64(nil, header))
		if err != nil {
			return
		}
		got, want := raw.Bytes(slices.Repeat([]uint64{3}, 12)), raw.Bytes(slices.Repeat([]uint64{3}, 12))
		start := 8 + int(shift%8)
		count, err := u.Scatter(got[start:start+64], entries)
		require.True(t, err != nil && count == 0 || count*(datatype.OffsetSize+u.Size) == len(entries))
		for i := range count {
			entry := entries[i*(datatype.OffsetSize+u.Size):]
			u.Apply(want[start+int(datatype.Bits(entry[:8])):][:u.Size], entry[8:][:u.Size], nil)
		}
		require.Equal(t, want, got)
	})
}
