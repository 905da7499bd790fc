package datatype_test

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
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
	for kind := datatype.Opaque; kind <= datatype.Complex64; kind++ {
		for _, op := range []datatype.Op{datatype.Sum, datatype.Prod, datatype.Min, datatype.Max, datatype.And, datatype.Or, datatype.Xor, datatype.Replace, datatype.NoOp} {
			if !op.Defined(kind) {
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
