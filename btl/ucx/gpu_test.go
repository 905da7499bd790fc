//go:build ucx && cgo && linux

package ucx

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/testdevice"
)

func TestWhichKindsAreTaken(t *testing.T) {
	best := gpuSupport{
		version: 119, newProtocols: true, peerMemory: true, cards: 2,
		known: btl.KindsOf(btl.CUDAMemory, btl.CUDAManagedMemory, btl.ROCmMemory) | 1<<btl.HostMemory,
	}
	assert.Equal(t, btl.KindsOf(btl.CUDAMemory), best.kinds())
	for i, spoil := range []func(*gpuSupport){
		func(s *gpuSupport) { s.version = 118 },
		func(s *gpuSupport) { s.newProtocols = false },
		func(s *gpuSupport) { s.softwareRMA = true },
		func(s *gpuSupport) { s.peerMemory = false },
		func(s *gpuSupport) { s.cards = 0 },
		func(s *gpuSupport) { s.known = 1 << btl.HostMemory },
	} {
		s := best
		spoil(&s)
		assert.Zero(t, s.kinds(), i)
	}
}

func TestParseCards(t *testing.T) {
	assert.EqualValues(t, 1<<2|1<<11, parseCards(`
#      resource 0  :  md 0  dev 0  flags -- tcp/lo
#      resource 1  :  md 2  dev 1  flags -- rc_verbs/mlx5_0:1
#      resource 2  :  md 3  dev 2  flags a- ud_verbs/efa0:1
#      resource 10 :  md 11 dev 3  flags -- dc_mlx5/mlx5_1:1
#      resource 11 :  md 12 dev 4  flags -- cuda_copy/cuda
`))
}

func TestNoGPUMemoryOverCUDAIPC(t *testing.T) {
	m := &module{memory: memory{kinds: btl.KindsOf(btl.CUDAMemory)}}
	over := func(lanes ...resource) *conn { return &conn{m: m, leasing: leasing{route: &route{resources: lanes}}} }
	card, ipc := resource{"rc_mlx5", "mlx5_0:1"}, resource{"cuda_ipc", "cuda"}
	assert.True(t, over(card).reaches(btl.CUDAMemory))
	assert.False(t, over(card).reaches(btl.CUDAManagedMemory))
	assert.False(t, over(card, ipc).reaches(btl.CUDAMemory))
	assert.True(t, over(card, ipc).reaches(btl.HostMemory))
}

func TestDeviceMemoryThatNoCardReaches(t *testing.T) {
	eachTLS(t, func(t *testing.T) { testUnreachedMemory(t, newPair(t)) })
}

func TestDeviceMemoryThatVerbsDoNotReach(t *testing.T) {
	testenv.Verbs(t)
	p := newPair(t)
	require.NotZero(t, p.a.pins.cards)
	h, err := p.a.pins.makeOnDevice(make([]byte, large), btl.HostMemory)
	require.NoError(t, err, "the key does not start with the domains")
	p.a.pins.release(h)
	testUnreachedMemory(t, p)
}

// testUnreachedMemory has the module believe that cards reach memory which they then cannot register.
func testUnreachedMemory(t *testing.T, p *pair) {
	d := testdevice.New("faulting")
	d.Kind = btl.CUDAMemory
	buf, err := device.Allocate[byte](d, 2*maxCopied+5)
	require.NoError(t, err)
	defer func() { assert.NoError(t, device.Free(buf)) }()
	onDevice := btl.Memory{Bytes: buf, Kind: d.Kind}

	if p.b.kinds != 0 {
		t.Skip("the cards would reach a GPU, and this memory is none's")
	}
	assert.Zero(t, p.b.Caps().Kinds)
	_, err = p.b.Register(onDevice)
	assert.ErrorIs(t, err, btl.ErrMemoryKind)
	_, err = p.a.Resolve(p.b.peer, append(make([]byte, keySize), byte(d.Kind)))
	assert.ErrorIs(t, err, btl.ErrUnreachable)

	p.a.kinds, p.b.kinds = btl.KindsOf(d.Kind), btl.KindsOf(d.Kind)
	_, err = p.b.Register(onDevice)
	assert.ErrorIs(t, err, errNoCard)
	assert.Empty(t, p.b.pins.listed)

	if !p.a.atBest.get {
		return
	}
	region := make([]byte, len(buf)+1)
	registration, remote := p.expose(region)
	defer registration.Close()
	defer remote.Close()
	for _, n := range []int{1, maxCopied, len(buf)} {
		want, got := make([]byte, n), make([]byte, n)
		_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(want)
		require.NoError(t, device.Copy(buf[:n], want))
		require.NoError(t, p.await(func(done btl.Completion) { remote.Put(buf[:n], 1, done) }))
		require.NoError(t, p.await(remote.Flush))
		assert.True(t, bytes.Equal(want, region[1:][:n]), "put of %d", n)

		require.NoError(t, device.Copy(buf[:n], got))
		require.NoError(t, p.await(func(done btl.Completion) { remote.Get(buf[:n], 1, done) }))
		require.NoError(t, device.Copy(got, buf[:n]))
		assert.True(t, bytes.Equal(want, got), "get of %d", n)
	}

	failure := errors.New("the GPU has fallen off the bus")
	d.BeforeCopy(func(_, _ []byte) error { return failure })
	assert.ErrorIs(t, p.await(func(done btl.Completion) { remote.Put(buf, 0, done) }), failure)
	assert.ErrorIs(t, p.await(func(done btl.Completion) { remote.Get(buf, 0, done) }), failure)
	assert.NoError(t, p.store(remote, "the connection lives"))
}

// A reachableGPU has ordinary pages, which soft-RoCE can register, and copies nothing.
type reachableGPU struct {
	device.Device
	memory []byte
}

func (*reachableGPU) Copy(_, _ []byte) error { return errors.New("the card should have done that") }

func (g *reachableGPU) KindOf(address uintptr) btl.MemoryKind {
	if uint64(address)-raw.Address(g.memory) < uint64(len(g.memory)) {
		return btl.CUDAMemory
	}
	return btl.HostMemory
}

// UCX takes the guest for a machine with NVIDIA's kernel module, and so handles the memory as CUDA's.
func TestVerbsReachWhatPassesForAGPU(t *testing.T) {
	testenv.Verbs(t)
	if version() < 119 {
		return
	}
	require.False(t, hasPeerMemory())
	require.NoError(t, unix.Mount("none", "/sys/kernel/mm", "tmpfs", 0, ""))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount("/sys/kernel/mm", 0)) })
	require.NoError(t, os.MkdirAll(filepath.Dir(peerMemoryFiles[0]), 0o755))
	require.NoError(t, os.WriteFile(peerMemoryFiles[0], nil, 0o644))
	require.True(t, hasPeerMemory())

	p := newPair(t)
	p.a.kinds, p.b.kinds = btl.KindsOf(btl.CUDAMemory), btl.KindsOf(btl.CUDAMemory)
	gpu := &reachableGPU{memory: p.mmap(2*large, 0)}
	device.Register(gpu)
	local, region, want := gpu.memory[:large], gpu.memory[large:], filled(large, 7)
	defer func() { gpu.memory = nil }()
	registration, err := p.b.Register(btl.Memory{Bytes: region, Kind: btl.CUDAMemory})
	require.NoError(t, err)
	defer registration.Close()
	resolved, err := p.a.Resolve(p.b.peer, registration.Key())
	require.NoError(t, err)
	defer resolved.Close()
	remote := resolved.(access)

	copy(local, want)
	require.NoError(t, p.await(func(done btl.Completion) { remote.Put(local, 0, done) }))
	require.NoError(t, p.await(remote.Flush))
	assert.True(t, bytes.Equal(want, region))
	clear(local)
	require.NoError(t, p.await(func(done btl.Completion) { remote.Get(local, 0, done) }))
	assert.True(t, bytes.Equal(want, local))
	assert.Equal(t, 2, p.a.pins.made)
	assert.Empty(t, slices.Concat(p.a.pins.listed, p.a.pins.idle, p.b.pins.listed))

	require.NoError(t, p.store(remote, "from the host"))
	got := make([]byte, 4)
	require.NoError(t, p.await(func(done btl.Completion) { remote.Get(got, 9, done) }))
	assert.Equal(t, "host", string(got))
}
