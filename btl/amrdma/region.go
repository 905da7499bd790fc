package amrdma

import (
	"encoding/binary"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A key is the region's id and size, and then the transport's own key if there is one.
const keyFixed = optional.AugmentedKeyHeader

// maxNativeKey leaves room for the fixed part within btl.MaxTransportKey.
const maxNativeKey = btl.MaxTransportKey - keyFixed

// A region is a btl.Registration and a btl.Revoker.
type region struct {
	m      *Module
	id     uint64
	bytes  []byte
	native btl.Registration
	key    []byte
	// outOfRange holds the peers that have put out of range since their last flush.
	outOfRange map[btl.PeerID]bool
	// lent counts the gets whose data has yet to leave.
	lent int
	// device is nil for host memory.
	device *onDevice
	revocation
}

// Register implements btl.Registrar. Memory that the transport fails to register is still served by emulation.
// The result is a btl.Revoker that completes within RevokeTimeout.
//
// In a job, a device's memory is staged. Elsewhere it needs a transport that has its kind, or the error is btl.ErrMemoryKind.
func (m *Module) Register(mem btl.Memory) (btl.Registration, error) {
	if err := m.checkKind(mem, true); err != nil {
		return nil, err
	}
	return m.newRegion(mem, true), nil
}

func (m *Module) newRegion(mem btl.Memory, natively bool) *region {
	r := m.regionPool.Get()
	*r = region{m: m, id: m.regions.Add(r), bytes: mem.Bytes, key: r.key[:0], revocation: revocation{holds: 1}}
	r.key = binary.LittleEndian.AppendUint64(r.key, r.id)
	r.key = binary.LittleEndian.AppendUint64(r.key, uint64(len(r.bytes)))
	if mem.Kind != btl.HostMemory {
		r.device, natively = m.newOnDevice(mem), natively && m.nativeCaps.Kinds.Has(mem.Kind)
	}
	if natively {
		r.native = m.registerNative(mem)
		if r.native != nil {
			r.key = append(r.key, r.native.Key()...)
		}
	}
	return r
}

// registerNative returns the transport's own registration, or nil if it has none to give.
func (m *Module) registerNative(mem btl.Memory) btl.Registration {
	// Peers know only offsets, so those can be aligned only if the region is.
	start := mem.Bytes[:0]
	if m.native == nil || len(mem.Bytes) == 0 || !aligned(m.nativeCaps.PutAlignment, start, 0) || !aligned(m.nativeCaps.GetAlignment, start, 0) {
		return nil
	}
	r, err := m.native.Register(mem)
	if err != nil {
		return nil
	}
	if len(r.Key()) > maxNativeKey {
		r.Close()
		return nil
	}
	return r
}

// aligned reports whether a buffer's address and length, and an offset, are multiples of an alignment from btl.Caps.
func aligned(alignment int, buf []byte, offset int) bool {
	return alignment <= 1 || raw.Address(buf)%uint64(alignment) == 0 && len(buf)%alignment == 0 && offset%alignment == 0
}

func (r *region) Key() []byte { return r.key }

// span returns a region and a range of it, after checking that both exist.
func (m *Module) span(id uint64, offset, n int) (*region, []byte, error) {
	r, ok := m.regions.Get(id)
	if !ok {
		return nil, nil, btl.ErrKeyRevoked
	}
	if err := btl.CheckRange(offset, n, len(r.bytes)); err != nil {
		return nil, nil, err
	}
	return r, r.bytes[offset : offset+n], nil
}
