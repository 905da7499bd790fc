package datatype_test

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

const scatterWords = 16

func wordEntries(random *rand.Rand, n int) []byte {
	var entries []byte
	for range n {
		entries = binary.LittleEndian.AppendUint64(entries, 8*random.Uint64N(scatterWords))
		entries = append(entries, raw.Bytes([]float32{random.Float32(), random.Float32()})...)
	}
	return entries
}

func TestScatterOfWordsIsItsUpdatesInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for kind := datatype.Opaque; kind <= datatype.BFloat16; kind++ {
		for _, op := range []datatype.Op{datatype.Sum, datatype.Prod, datatype.Min, datatype.Max, datatype.And, datatype.Or, datatype.Xor, datatype.Replace, datatype.NoOp} {
			if !op.Defined(kind) || kind.Size() > 8 {
				continue
			}
			u, entries := datatype.Update{Op: op, Kind: kind, Size: 8}, wordEntries(random, random.IntN(70))
			got := raw.Bytes(slices.Repeat([]float32{0.75}, 2*scatterWords))
			want := slices.Clone(got)
			for entry := range slices.Chunk(entries, 16) {
				u.Apply(want[datatype.Bits(entry[:8]):][:8], entry[8:], nil)
			}
			_, err := u.Scatter(got, entries)
			require.NoError(t, err)
			require.Equal(t, want, got, "%v", u)
		}
	}
}

func TestScatterAtIndicesIsItsUpdatesInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for kind := datatype.Int8; kind <= datatype.BFloat16; kind++ {
		for op := datatype.Sum; op <= datatype.NoOp; op++ {
			for _, n := range []int{0, 1, 32, 33, 5000} {
				if !op.Defined(kind) || n > 1000 && op == datatype.Prod { // which would end in NaNs
					continue
				}
				u := datatype.Update{Op: op, Kind: kind, Size: kind.Size()}
				indices, numbers := make([]int, n), make([]float32, 4*n)
				for i := range numbers {
					indices[i/4], numbers[i] = random.IntN(scatterWords), random.Float32()
				}
				src, got := raw.Bytes(numbers)[:n*u.Size], raw.Bytes(slices.Repeat([]float32{0.75}, 4*scatterWords))
				want := slices.Clone(got)
				for i, index := range indices {
					u.Apply(want[index*u.Size:][:u.Size], src[i*u.Size:][:u.Size], nil)
				}
				u.ScatterAt(got, src, indices)
				require.Equal(t, want, got, "%d times %v", n, u)
			}
		}
	}
}

func TestScattersAreAtomicAgainstOtherUpdates(t *testing.T) {
	const n = 50_000
	mem, indices := make([]uint64, 2), make([]int, n)
	count, sum := updateOf[uint64](t, datatype.Sum), updateOf[float64](t, datatype.Sum)
	ones, halves := raw.Bytes(slices.Repeat([]uint64{1}, n)), raw.Bytes(slices.Repeat([]float64{0.5}, n))
	var running sync.WaitGroup
	running.Go(func() {
		for range n {
			count.Apply(raw.Bytes(mem[:1]), ones[:8], nil)
			sum.Apply(raw.Bytes(mem[1:]), halves[:8], nil)
		}
	})
	for range 2 {
		running.Go(func() {
			count.ScatterAt(raw.Bytes(mem[:1]), ones, indices)
			sum.ScatterAt(raw.Bytes(mem[1:]), halves, indices)
		})
	}
	running.Wait()
	require.Equal(t, []uint64{3 * n, math.Float64bits(1.5 * n)}, mem)
}

func TestScatterFindsABadOffsetAnywhere(t *testing.T) {
	const n = 11
	mem, u := make([]uint64, scatterWords), updateOf[uint64](t, datatype.Replace)
	for i := range n {
		for offset, want := range map[uint64]error{8 * scatterWords: btl.ErrRange, 1 << 63: btl.ErrRange, 4: btl.ErrBadAtomic} {
			entries := wordEntries(rand.New(rand.NewPCG(1, 1)), n)
			binary.LittleEndian.PutUint64(entries[16*i:], offset)
			_, err := u.Scatter(raw.Bytes(mem), entries)
			require.ErrorIs(t, err, want)
		}
	}
	require.Equal(t, make([]uint64, scatterWords), mem)
}
