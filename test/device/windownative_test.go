package device_test

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/testenv/testdevice"
	"github.com/gorun-hpc/mpi/internal/testenv/topotest"
	"github.com/gorun-hpc/mpi/mpitest"
)

// A windowNIC is TCP with puts and gets of its own between the ranks of one process, which reach devices.
type windowNIC struct{ btl.Module }

const windowShortPut = 64

var (
	windowRegions    sync.Map
	windowLastRegion atomic.Uint64
	// windowCopies counts the windowNIC's copies, by whether the local buffer and the region were on a device.
	windowCopies = map[[2]bool]*atomic.Int64{{false, false}: {}, {false, true}: {}, {true, false}: {}, {true, true}: {}}
)

func init() {
	factories := btl.Factories()
	tcp := factories[slices.IndexFunc(factories, func(f btl.Factory) bool { return f.Name == "tcp" })]
	btl.Register(btl.Factory{Name: "windownic", Open: func(cfg btl.Config) (btl.Module, error) {
		if !cfg.Requested {
			return nil, btl.ErrUnavailable
		}
		m, err := tcp.Open(cfg)
		return windowNIC{m}, err
	}})
}

func (m windowNIC) Caps() btl.Caps {
	caps := m.Module.Caps()
	caps.Put, caps.Get, caps.ShortPut, caps.MaxGet = btl.Native, btl.Native, windowShortPut, 100_000
	caps.Kinds = btl.KindsOf(btl.ROCmMemory, btl.CUDAMemory)
	return caps
}

type windowRegistration uint64

func (r windowRegistration) Key() []byte { return binary.LittleEndian.AppendUint64(nil, uint64(r)) }
func (r windowRegistration) Close()      { windowRegions.Delete(r) }

func (m windowNIC) Register(mem btl.Memory) (btl.Registration, error) {
	if mem.Kind != btl.HostMemory && !m.Caps().Kinds.Has(mem.Kind) {
		panic("the transport was given a kind that it lacks")
	}
	r := windowRegistration(windowLastRegion.Add(1))
	windowRegions.Store(r, windowRemote(mem.Bytes))
	return r, nil
}

func (windowNIC) Resolve(_ btl.Peer, key []byte) (btl.Remote, error) {
	if r, ok := windowRegions.Load(windowRegistration(binary.LittleEndian.Uint64(key))); ok {
		return r.(windowRemote), nil
	}
	return nil, btl.ErrKeyRevoked
}

type windowRemote []byte

func (windowRemote) Close()                    {}
func (windowRemote) Flush(done btl.Completion) { done.Complete(nil) }

func (r windowRemote) count(local []byte) {
	here, _ := device.Of(local)
	there, _ := device.Of(r)
	windowCopies[[2]bool{here != nil, there != nil}].Add(1)
}

func (r windowRemote) Put(src []byte, offset int, done btl.Completion) {
	if len(src) <= windowShortPut {
		src = slices.Clone(src)
	}
	r.count(src)
	done.Complete(device.Copy(r[offset:][:len(src)], src))
}

func (r windowRemote) Get(dst []byte, offset int, done btl.Completion) {
	r.count(dst)
	done.Complete(device.Copy(dst, r[offset:][:len(dst)]))
}

// An orderedDevice tells the race detector that its copies follow one another, where only a socket orders them.
type orderedDevice struct{ device.Device }

func (d orderedDevice) Copy(dst, src []byte) error {
	raw.RaceSync()
	defer raw.RaceSync()
	return d.Device.Copy(dst, src)
}

func TestWindowHandsThePointerToATransportThatHasTheKind(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, d device.Device, sizes ...int) (local, remote, both int64) {
		for _, count := range windowCopies {
			count.Store(0)
		}
		mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
			for _, kind := range []string{"created", "device"} {
				w, err := openWindow(ctx, t, world, d, kind, 100_003)
				if err == nil && world.Rank() == 0 {
					err = windowRoundTrips(ctx, t, d, w, 1, 0, sizes)
				}
				if err := errors.Join(err, w.Close(ctx)); err != nil {
					return err
				}
			}
			return nil
		}, mpitest.Transports("self", "windownic"))
		return windowCopies[[2]bool{true, false}].Load(), windowCopies[[2]bool{false, true}].Load(), windowCopies[[2]bool{true, true}].Load()
	}
	eachDevice(t, func(t *testing.T, d device.Device) {
		// Of these eight operations, the short put and the get beyond the limit are staged.
		local, remote, both := run(t, orderedDevice{d}, windowShortPut, windowShortPut+1, 100_000, 100_001)
		assert.EqualValues(t, 6, local)
		assert.EqualValues(t, 6, both)
		assert.Positive(t, remote)
	})
	other := testdevice.New("of another kind")
	other.Kind = btl.ROCmManagedMemory
	local, remote, both := run(t, other, 1, 100_000)
	assert.Zero(t, local+remote+both)
}

func TestWindowKeyNamesTheDevice(t *testing.T) {
	topotest.Use(t)
	d := testdevice.New("placed")
	d.PCI = "0000:04:00.0"
	buf := upload(t, d, pattern(8, 1))
	mpitest.Run(t, 1, func(_ context.Context, world *mpi.Comm) error {
		owner := (*rank.Comm)(world).Owner()
		owner.Engine.Lock()
		defer owner.Engine.Unlock()
		region, err := owner.Process.Register(btl.Memory{Bytes: buf, Kind: d.Kind})
		if err != nil {
			return err
		}
		defer region.Close()
		key, err := btl.UnpackKey(region.Key)
		assert.Equal(t, d.Kind, key.Kind)
		assert.Equal(t, d.PCI, key.Device)
		assert.Equal(t, "[near, other node]", key.DistancesFor(1).String())
		return err
	}, mpitest.Transports("self", topotest.Transport))
}
