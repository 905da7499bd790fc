package btl_test

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

var sampleKey = btl.Key{
	Owner: 3, Region: 77, Base: 0x1000, Size: 4096,
	Map: 0b100101, Keys: [][]byte{[]byte("zero"), {}, []byte("five")},
	Device: "node1", Distances: []btl.Distances{0, 0, btl.Distances(0).With(0, btl.OtherNode).With(2, btl.SameRoot)},
}

func TestAKeyDescribesItself(t *testing.T) {
	assert.Equal(t, "region 0x4d of process 3: 4096 bytes at 0x1000, host memory on node1"+
		"; transport 0: key of 4 bytes, distances [near]; transport 2: key of 0 bytes, distances [near]"+
		"; transport 5: key of 4 bytes, distances [other node, near, same root]", sampleKey.String())
}

func TestDistancesHoldThirtyTwoDevices(t *testing.T) {
	var d btl.Distances
	for device := range 40 {
		d = d.With(device, btl.OtherNode).With(device, btl.Distance(device%4))
	}
	for device := range 32 {
		assert.Equal(t, btl.Distance(device%4), d.To(device))
	}
	assert.Equal(t, []btl.Distance{btl.Near, btl.Near}, []btl.Distance{d.To(-1), d.To(35)})
}

func TestKeysAreStoredWithoutGaps(t *testing.T) {
	key, err := btl.UnpackKey(sampleKey.Pack())
	require.NoError(t, err)
	assert.Equal(t, sampleKey, key)
	for transport, want := range map[int]string{0: "zero", 2: "", 5: "five"} {
		got, ok := key.For(transport)
		assert.True(t, ok)
		assert.Equal(t, want, string(got))
	}
	for _, transport := range []int{-1, 1, 4, 6, 64} {
		_, ok := key.For(transport)
		assert.False(t, ok, transport)
	}
	_, ok := (&btl.Key{Map: 1}).For(0)
	assert.False(t, ok)
}

func TestEveryDamageToAKeyIsNoticed(t *testing.T) {
	packed := sampleKey.Pack()
	for i := range packed {
		_, err := btl.UnpackKey(packed[:i])
		require.ErrorIs(t, err, btl.ErrKeyDamaged, "cut at %d", i)
		flipped := slices.Clone(packed)
		flipped[i] ^= 0x10
		_, err = btl.UnpackKey(flipped)
		require.ErrorIs(t, err, btl.ErrKeyDamaged, "byte %d", i)
	}
	for name, key := range map[string]btl.Key{
		"overflow":    {Base: math.MaxUint64, Size: 2},
		"missing key": {Map: 3, Keys: [][]byte{{1}}},
		"extra key":   {Map: 1, Keys: [][]byte{{1}, {2}}},
		"long key":    {Map: 1, Keys: [][]byte{make([]byte, btl.MaxTransportKey+1)}},
	} {
		_, err := btl.UnpackKey(key.Pack())
		assert.ErrorIs(t, err, btl.ErrKeyDamaged, name)
	}
}

func TestAKeyOfDeviceMemory(t *testing.T) {
	want := btl.Key{Kind: btl.ROCmMemory, Device: "0000:04:00.0"}
	got, err := btl.UnpackKey(want.Pack())
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func FuzzUnpackKey(f *testing.F) {
	packed := sampleKey.Pack()
	f.Add(packed[:len(packed)-4])
	f.Fuzz(func(t *testing.T, body []byte) {
		// Without its checksum, no input would get far.
		packed := binary.LittleEndian.AppendUint32(slices.Clone(body), crc32.ChecksumIEEE(body))
		if key, err := btl.UnpackKey(packed); err == nil {
			again, err := btl.UnpackKey(key.Pack())
			require.NoError(t, err)
			assert.Equal(t, key, again)
		}
	})
}
