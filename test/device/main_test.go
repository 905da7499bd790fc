// Package device_test passes a device's memory to every kind of call. It is a package of its own because a registered
// device stays registered, and the other tests should run as a program without one does.
package device_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/device/cuda"
	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/testdevice"
)

// eachDevice runs f in a subtest for each device that this machine has.
func eachDevice(t *testing.T, f func(t *testing.T, d device.Device)) {
	t.Helper()
	t.Run("faulting", func(t *testing.T) { f(t, testdevice.New("faulting")) })
	if d, err := cuda.Open(0); err == nil {
		t.Run("cuda", func(t *testing.T) { f(t, d) })
	}
}

// TestCUDAIsTested says once why eachDevice leaves CUDA out.
func TestCUDAIsTested(t *testing.T) {
	t.Parallel()
	if _, err := cuda.Open(0); err != nil {
		testenv.MissingHardware(t, "an NVIDIA GPU", err)
	}
}

// upload returns a copy of data on d, which lasts as long as the test. It is safe from any goroutine.
func upload[T any](t *testing.T, d device.Device, data []T) []T {
	t.Helper()
	buf, err := device.Allocate[T](d, len(data))
	assert.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, device.Free(buf)) })
	assert.NoError(t, device.Copy(buf, data))
	return buf
}

// download returns a copy of buf in host memory.
func download[T any](t *testing.T, buf []T) []T {
	t.Helper()
	data := make([]T, len(buf))
	assert.NoError(t, device.Copy(data, buf))
	return data
}

// pattern returns n bytes that depend on seed, and do not repeat.
func pattern(n int, seed byte) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func TestCopy(t *testing.T) {
	t.Parallel()
	eachDevice(t, func(t *testing.T, d device.Device) {
		want := pattern(100_003, 1)
		from, to := upload(t, d, want), upload(t, d, pattern(len(want), 2))
		assert.NoError(t, device.Copy(to[1:], from[:len(want)-1]))
		assert.Equal(t, want[:len(want)-1], download(t, to[1:]))
	})
}
