package device_test

import (
	"math"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/testenv/testdevice"
)

func allocate(t *testing.T, d device.Device, n int) []int32 {
	t.Helper()
	buf, err := device.Allocate[int32](d, n)
	require.NoError(t, err)
	require.Len(t, buf, n)
	t.Cleanup(func() { assert.NoError(t, device.Free(buf[:0])) })
	return buf
}

func TestTheTestDeviceFaults(t *testing.T) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	buf := allocate(t, testdevice.New("a"), 1)
	assert.Panics(t, func() { buf[0]++ })
}

func TestOf(t *testing.T) {
	a, b := testdevice.New("a"), testdevice.New("b")
	b.Kind = btl.ROCmManagedMemory
	for _, d := range []*testdevice.Device{a, b} {
		owner, kind := device.Of(allocate(t, d, 10)[9:])
		assert.Same(t, d, owner)
		assert.Equal(t, d.Kind, kind)
	}
	for _, buf := range [][]int32{nil, {1}, allocate(t, a, 1)[1:], allocate(t, a, 0)} {
		owner, kind := device.Of(buf)
		assert.Nil(t, owner)
		assert.Equal(t, btl.HostMemory, kind)
	}
}

func TestCopyBetweenAnyPlaces(t *testing.T) {
	const n = 1<<20 + 3 // more than one piece between devices
	want := make([]int32, n)
	for i := range want {
		want[i] = int32(i)
	}
	a, b := testdevice.New("a"), testdevice.New("b")
	from := want
	for _, to := range [][]int32{allocate(t, a, n), allocate(t, a, n), allocate(t, b, n), make([]int32, n), make([]int32, n)} {
		require.NoError(t, device.Copy(to, from))
		from = to
	}
	assert.Equal(t, want, from)
}

func TestOfMovesNothingToTheHeap(t *testing.T) {
	allocate(t, testdevice.New("a"), 1)
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var local [8]int
		device.Of(local[:])
	}))
}

func TestWrap(t *testing.T) {
	buf := allocate(t, testdevice.New("a"), 4)
	address := uintptr(raw.Address(raw.Bytes(buf)))
	require.NoError(t, device.Copy(buf, []int32{1, 2, 3, 4}))
	wrapped, err := device.Wrap[int32](address+4, 3)
	require.NoError(t, err)
	got := make([]int32, 3)
	require.NoError(t, device.Copy(got, wrapped))
	assert.Equal(t, []int32{2, 3, 4}, got)

	for _, c := range []struct {
		address uintptr
		n       int
		want    string
	}{
		{0, 1, "no registered device"},
		{address + 1, 1, "not aligned for int32"},
		{address, 5, "beyond the memory of a"},
		{address, -1, "no possible length"},
		{math.MaxUint - 3, 2, "no possible length"},
	} {
		_, err := device.Wrap[int32](c.address, c.n)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestMisuse(t *testing.T) {
	d := testdevice.New("a")
	buf := allocate(t, d, 4)
	_, err := device.Allocate[*int](d, 1)
	assert.ErrorContains(t, err, "pointer")
	_, err = device.Allocate[int](nil, 1)
	assert.ErrorContains(t, err, "nil")
	for _, n := range []int{-1, math.MaxInt / 4} {
		_, err = device.Allocate[int64](d, n)
		assert.ErrorContains(t, err, "no possible length")
	}
	assert.ErrorContains(t, device.Copy(buf, make([]int32, 3)), "length 4, and src 3")
	assert.ErrorContains(t, device.Copy(buf[1:], buf[:3]), "overlap")
	assert.ErrorContains(t, device.Free(buf[1:]), "does not begin")
	assert.ErrorContains(t, device.Free([]int32{1}), "host memory")
}
