package cuda_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/device/cuda"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
	"github.com/gorun-hpc/mpi/internal/testenv"
)

const childVar = "MPI_TEST_CHILD"

// inChild reports whether this is a process of the test's own. If not it runs one, whose libcuda.so.1 is compiled from
// source with the flags, or is no library at all without any.
func inChild(t *testing.T, flags ...string) bool {
	if os.Getenv(childVar) != "" {
		return true
	}
	t.Parallel()
	dir := t.TempDir()
	library := filepath.Join(dir, "libcuda.so.1")
	require.NoError(t, os.WriteFile(library, nil, 0o644))
	if flags != nil {
		out, err := exec.Command(testenv.Program(t, "cc", "gcc"), append(flags, "-shared", "-fPIC", "-o", library)...).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(cmd.Environ(), childVar+"=1", "LD_LIBRARY_PATH="+dir, "CUDA_VISIBLE_DEVICES=0,1,2", "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
	return false
}

const standIn = "testdata/libcuda.c"

// The sorts of memory in the stand-in.
const plain, managed, virtual, virtualOnHost = 0, 1, 2, 3

func call(t *testing.T, name string, args ...uintptr) uintptr {
	lib, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW)
	require.NoError(t, err)
	function, err := purego.Dlsym(lib, name)
	require.NoError(t, err)
	result, _, _ := purego.SyscallN(function, args...)
	return result
}

func ask(t *testing.T, what string, args ...uintptr) int {
	return int(int32(call(t, "standin_"+what, args...)))
}

func open(t *testing.T, index int) device.Device {
	d, err := cuda.Open(index)
	require.NoError(t, err)
	return d
}

func roundTrip(t *testing.T, through ...[]byte) {
	want, got := make([]byte, len(through[0])), make([]byte, len(through[0]))
	_, _ = rand.NewChaCha8([32]byte{byte(raw.Address(through[0]) >> 12)}).Read(want)
	from := want
	for _, to := range slices.Concat(through, [][]byte{got}) {
		assert.NoError(t, device.Copy(to, from))
		from = to
	}
	assert.True(t, bytes.Equal(want, got))
}

func TestNoDriver(t *testing.T) {
	if inChild(t) {
		d, err := cuda.Open(0)
		assert.True(t, d == nil)
		assert.ErrorIs(t, err, cuda.ErrNoGPU)
		assert.ErrorContains(t, err, "cannot load NVIDIA's driver")
		assert.ErrorContains(t, err, "libcuda.so.1")
		assert.False(t, device.Any())
	}
}

func TestOldDriver(t *testing.T) {
	if inChild(t, standIn, "-DcuMemRetainAllocationHandle=absent") {
		_, err := cuda.Open(0)
		assert.ErrorContains(t, err, "CUDA 11 or later")
	}
}

func TestNoGPU(t *testing.T) {
	if inChild(t, standIn) {
		empty, name := []byte{0}, []byte("CUDA_VISIBLE_DEVICES\x00")
		var setenv func(name, value *byte, overwrite int32) int32
		purego.RegisterLibFunc(&setenv, purego.RTLD_DEFAULT, "setenv")
		setenv(&name[0], &empty[0], 1)
		_, err := cuda.Open(0)
		assert.ErrorIs(t, err, cuda.ErrNoGPU)
		assert.ErrorContains(t, err, "the driver finds none")
	}
}

func TestWithAStandIn(t *testing.T) {
	if !inChild(t, standIn) {
		return
	}
	d := open(t, 1)
	allocate := func(n int) []byte {
		buf, err := device.Allocate[byte](d, n)
		assert.NoError(t, err)
		return buf
	}
	foreign := func(n int, ordinal, sort uintptr) []byte {
		buf, err := device.Wrap[byte](call(t, "standin_allocate", uintptr(n), ordinal, sort), n)
		require.NoError(t, err)
		return buf
	}
	host, err := shm.Private(os.Getpagesize())
	require.NoError(t, err)

	t.Run("open", func(t *testing.T) {
		assert.Same(t, d, open(t, 1))
		assert.Equal(t, "cuda:1", d.String())
		assert.Equal(t, "0000:3c:00.0", d.PCIAddress())
		assert.Equal(t, []int{0, 1, 0}, []int{ask(t, "retained", 0), ask(t, "retained", 1), ask(t, "retained", 2)})
		for _, index := range []int{-1, 3} {
			_, err := cuda.Open(index)
			assert.ErrorContains(t, err, "the process sees 3")
		}
	})

	t.Run("another library's memory", func(t *testing.T) {
		for _, c := range []struct {
			ordinal, sort uintptr
			owner         string
			kind          btl.MemoryKind
		}{
			{1, plain, "cuda:1", btl.CUDAMemory},
			{1, managed, "cuda:1", btl.CUDAManagedMemory},
			{1, virtual, "cuda:1", btl.CUDAMemory},
			{0, virtualOnHost, "cuda:1", btl.CUDAMemory},
			{2, virtual, "cuda:2", btl.CUDAMemory},
			{0, managed, "cuda:0", btl.CUDAManagedMemory},
		} {
			buf := foreign(5000, c.ordinal, c.sort)
			owner, kind := device.Of(buf[4999:])
			assert.Equal(t, c.owner, owner.String())
			assert.Equal(t, c.kind, kind)
			roundTrip(t, buf, allocate(len(buf)))
			assert.ErrorContains(t, device.Free(buf), "that Allocate has returned")
		}
		assert.Zero(t, ask(t, "handles"))
	})

	t.Run("host memory", func(t *testing.T) {
		require.NoError(t, d.Pin(host))
		assert.ErrorContains(t, d.Pin(host), "cuMemHostRegister: CUDA error 712")
		assert.Equal(t, btl.HostMemory, d.KindOf(uintptr(raw.Address(host))))
		roundTrip(t, allocate(len(host)), host, allocate(len(host)))
		require.NoError(t, d.Unpin(host))
		assert.Equal(t, btl.HostMemory, d.KindOf(uintptr(raw.Address(host))))

		before := ask(t, "queries")
		var local [8]byte
		assert.NoError(t, device.Copy(local[:], bytes.Repeat([]byte{1}, 1<<20)[:8]))
		assert.Equal(t, before, ask(t, "queries"), "questions about Go's memory")
	})

	t.Run("goroutines that change threads", func(t *testing.T) {
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() {
				for range 50 {
					a, b := allocate(20_000), allocate(20_000)
					roundTrip(t, a, b)
					runtime.Gosched()
					assert.NoError(t, device.Free(a))
					assert.NoError(t, device.Free(b))
					assert.Equal(t, -1, ask(t, "current"))
				}
			})
		}
		wg.Wait()
	})

	t.Run("the thread keeps its own context", func(t *testing.T) {
		runtime.LockOSThread() // for good, so that the thread ends with the subtest
		var retain func(context *uintptr, handle int32) int32
		lib, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW)
		require.NoError(t, err)
		purego.RegisterLibFunc(&retain, lib, "cuDevicePrimaryCtxRetain")
		var context uintptr
		require.Zero(t, retain(&context, 52))
		call(t, "cuCtxPushCurrent_v2", context)
		roundTrip(t, allocate(10))
		_, err = device.Allocate[byte](d, 1<<32+1)
		assert.ErrorContains(t, err, "cuMemAlloc: out of memory (CUDA error 2)")
		assert.Equal(t, 2, ask(t, "current"))
	})

	t.Run("after a kernel's fault", func(t *testing.T) {
		buf := allocate(1)
		call(t, "standin_break", 700)
		assert.ErrorContains(t, device.Copy(buf, []byte{1}), "CUDA error 700")
	})
}
