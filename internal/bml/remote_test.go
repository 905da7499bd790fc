package bml

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

func available(name string) bool {
	return (name != "sm" || runtime.GOOS == "linux") &&
		slices.ContainsFunc(btl.Factories(), func(f btl.Factory) bool { return f.Name == name })
}

func register(t *testing.T, owner *Process, mem btl.Memory) (r *Region) {
	var err error
	locked(owner, func() { r, err = owner.Register(mem) })
	require.NoError(t, err)
	return r
}

func unpack(t *testing.T, n, owner *Process, memory []byte) *Remote {
	r, err := n.Unpack(owner.Self, register(t, owner, btl.Memory{Bytes: memory}).Key)
	require.NoError(t, err)
	return r
}

func repack(t *testing.T, packed []byte, change func(*btl.Key)) []byte {
	key, err := btl.UnpackKey(packed)
	require.NoError(t, err)
	change(&key)
	return key.Pack()
}

var addOne = btl.Atomic{Op: btl.AtomicAdd, Width: 8, Operand: 1}

// exercise uses each operation once on a zeroed region.
func exercise(t *testing.T, n *Process, r *Remote) {
	t.Helper()
	var old uint64
	got := make([]byte, 8)
	require.NoError(t, await(t, n, func(done btl.Completion) { r.Put([]byte{41}, 8, done) }))
	require.NoError(t, await(t, n, r.Flush))
	require.NoError(t, await(t, n, func(done btl.Completion) { r.Atomic(addOne, 8, &old, done) }))
	require.NoError(t, await(t, n, func(done btl.Completion) { r.Get(got, 8, done) }))
	assert.Equal(t, []int{41, 42}, []int{int(old), int(got[0])})
}

func TestAKeyCoversEveryTransport(t *testing.T) {
	processes := startJob(t, "tcp", "")
	region := register(t, processes[1], btl.Memory{Bytes: make([]byte, 24)})
	key, err := btl.UnpackKey(region.Key)
	require.NoError(t, err)
	count := len(processes[1].Transports())
	assert.Len(t, key.Keys, count)
	assert.Equal(t, btl.Key{
		Owner: 1, Region: key.Region, Base: region.Base(), Size: 24, Map: 1<<count - 1, Keys: key.Keys,
		Device: key.Device, Distances: key.Distances,
	}, key)

	// The map follows the owner's list of transports, and has no gaps in its keys.
	sparse := repack(t, region.Key, func(k *btl.Key) { k.Map, k.Keys, k.Distances = 1<<(count-1), k.Keys[count-1:], nil })
	r, err := processes[0].Unpack(1, sparse)
	require.NoError(t, err)
	exercise(t, processes[0], r)
}

func TestWhichOperationsAreNative(t *testing.T) {
	const native, emulated = btl.Native, btl.Emulated
	for _, c := range []struct {
		name, transport string
		segment         bool
		data, atomics   btl.Support
	}{
		{"tcp", "tcp", true, emulated, emulated},
		{"sm,mapped", "sm", true, native, native},
		{"ucx", "ucx", false, emulated, emulated},
	} {
		if !available(c.transport) {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			mem := btl.Memory{Bytes: make([]byte, 16)}
			if c.segment {
				segment, err := shm.Create("test", 16)
				require.NoError(t, err)
				defer segment.CloseFile()
				mem = btl.Memory{Bytes: segment.Bytes, File: segment.File}
			}
			processes := startJob(t, c.transport, c.transport)
			n := processes[0]
			r, err := n.Unpack(1, register(t, processes[1], mem).Key)
			require.NoError(t, err)
			defer r.Close()
			put, get, atomics := r.Support()
			assert.Equal(t, []btl.Support{c.data, c.data, c.atomics}, []btl.Support{put, get, atomics})
			assert.Equal(t, c.atomics == native, r.Mapped != nil)

			exercise(t, n, r)
			for op, how := range map[string]btl.Support{"put": put, "get": get, "atomic": atomics} {
				assert.EqualValues(t, 1, n.Issued.To(int(r.Peer.ID), c.transport, op, how.String()).Ops, op)
			}
		})
	}
}

func TestSharedMemoryThatCannotBeMappedHasSoftwareAtomics(t *testing.T) {
	if !available("sm") {
		t.Skip("this system has no sm")
	}
	processes := startJob(t, "sm", "sm")
	r := unpack(t, processes[0], processes[1], make([]byte, 16))
	_, _, atomics := r.Support()
	assert.Equal(t, btl.Emulated, atomics)
	exercise(t, processes[0], r)
}

func TestEachBadKeyHasItsOwnError(t *testing.T) {
	processes := startJob(t, "tcp", "tcp", "tcp", "self")
	key := register(t, processes[1], btl.Memory{Bytes: make([]byte, 16)}).Key
	flipped := slices.Clone(key)
	flipped[len(key)/2] ^= 1
	all := []error{btl.ErrUnreachable, btl.ErrKeyEndpoint, btl.ErrKeyRevoked, btl.ErrKeyDamaged, btl.ErrMemoryKind}
	for _, c := range []struct {
		owner btl.PeerID
		key   []byte
		want  error
		text  string
	}{
		{2, key, btl.ErrKeyEndpoint, "rank 1 packed it, not rank 2"},
		{1, flipped, btl.ErrKeyDamaged, "checksum"},
		{1, key[:9], btl.ErrKeyDamaged, "only 9 bytes"},
		{1, repack(t, key, func(k *btl.Key) { k.Keys[1] = nil }), btl.ErrKeyDamaged, "damaged"},
		{1, repack(t, key, func(k *btl.Key) { k.Map, k.Keys, k.Distances = 1, k.Keys[:1], nil }), btl.ErrUnreachable, "tcp did not register it"},
		{3, register(t, processes[3], btl.Memory{}).Key, btl.ErrUnreachable, "rank 3"},
	} {
		_, err := processes[0].Unpack(c.owner, c.key)
		assert.ErrorContains(t, err, c.text)
		for _, kind := range all {
			if kind == c.want { //nolint:errorlint // both are sentinels
				assert.ErrorIs(t, err, kind)
			} else {
				assert.NotErrorIs(t, err, kind)
			}
		}
	}
}

func TestARevokedKey(t *testing.T) {
	for _, transport := range slices.DeleteFunc([]string{"tcp", "sm", "ucx"}, func(name string) bool { return !available(name) }) {
		t.Run(transport, func(t *testing.T) {
			processes := startJob(t, transport, transport)
			n, memory := processes[0], make([]byte, 8)
			region := register(t, processes[1], btl.Memory{Bytes: memory})
			locked(processes[1], region.Close)
			// A transport that can see the owner's tables knows at once, and another at the first access.
			r, err := n.Unpack(1, region.Key)
			if err == nil {
				defer r.Close()
				assert.ErrorIs(t, await(t, n, func(done btl.Completion) { r.Atomic(addOne, 0, new(uint64), done) }), btl.ErrKeyRevoked)
				err = await(t, n, func(done btl.Completion) { r.Put([]byte{1}, 0, done) })
				if err == nil {
					err = await(t, n, r.Flush)
				}
			}
			assert.ErrorIs(t, err, btl.ErrKeyRevoked)
			locked(processes[1], func() { assert.Equal(t, make([]byte, 8), memory) })
		})
	}
}

func TestMemoryOfAnUnknownDeviceIsRefusedByName(t *testing.T) {
	n := startJob(t, "")[0]
	_, err := n.Register(btl.Memory{Bytes: make([]byte, 8), Kind: btl.ROCmMemory})
	assert.ErrorIs(t, err, btl.ErrMemoryKind)
	assert.ErrorContains(t, err, "ROCm memory")
	assert.Zero(t, n.regions.Len())
}

// A window relies on this to keep its updates in order, since some are messages and some are atomics.
func TestAnEmulatedAtomicComesAfterQueuedMessages(t *testing.T) {
	const tag btl.Tag = 0x80
	processes := startJob(t, "tcp", "tcp")
	origin, owner := processes[0], processes[1]
	received := make([]uint64, 1)
	r := unpack(t, origin, owner, raw.Bytes(received))
	var sent, old uint64
	require.NoError(t, await(t, origin, func(done btl.Completion) {
		locked(owner, func() {
			owner.Handle(tag, func(btl.PeerID, []byte) error { received[0]++; return nil })
			for ; r.Peer.Idle(); sent++ {
				r.Peer.Send(tag, make([]byte, r.Peer.MaxMessage()))
			}
			r.Atomic(addOne, 0, &old, done)
		})
	}))
	assert.Equal(t, sent, old)
}
