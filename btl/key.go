package btl

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/bits"
)

// A Key describes a registered region to peers, whatever transport they use.
// The library makes it from the transports' own keys, and no transport needs to.
type Key struct {
	// Owner is the process that has the memory, and Kind says on what kind of device.
	Owner PeerID
	Kind  MemoryKind
	// Device is the memory's system device, as sysfs names it: node1 for host memory on that NUMA node, and
	// the PCI address for a device's memory. It is empty if that is unknown, and has at most 255 bytes.
	Device string
	// Region is the owner's own name for the registration.
	Region uint64
	// Base and Size are the region's bounds in the owner's address space.
	Base uint64
	Size int
	// Map has bit i set if the owner's i-th transport registered the region.
	Map uint64
	// Keys holds one transport key per set bit of Map, in ascending order.
	Keys [][]byte
	// Distances holds, beside each of Keys, the distances from the memory to that transport's devices.
	// Those missing at its end are zero.
	Distances []Distances
}

const (
	keyFixed    = 8 + 1 + 4 + 8 + 8 + 8 + 1
	keyChecksum = 4
)

// slot returns the place in Keys of the owner's i-th transport.
func (k *Key) slot(i int) (at int, ok bool) {
	if i < 0 || k.Map>>i&1 == 0 {
		return 0, false
	}
	at = bits.OnesCount64(k.Map & (1<<i - 1))
	return at, at < len(k.Keys)
}

// For returns the key of the owner's i-th transport.
func (k *Key) For(i int) (key []byte, ok bool) {
	if at, ok := k.slot(i); ok {
		return k.Keys[at], true
	}
	return nil, false
}

// DistancesFor returns the distances from the memory to the devices of the owner's i-th transport.
func (k *Key) DistancesFor(i int) Distances {
	if at, ok := k.slot(i); ok && at < len(k.Distances) {
		return k.Distances[at]
	}
	return 0
}

// String describes the key in one line. It leaves out the transports' keys, which give access to the memory.
func (k *Key) String() string {
	s := fmt.Sprintf("region %#x of process %d: %d bytes at %#x, %v memory on %s",
		k.Region, k.Owner, k.Size, k.Base, k.Kind, cmp.Or(k.Device, "an unknown device"))
	for i := range bits.Len64(k.Map) {
		if key, ok := k.For(i); ok {
			s += fmt.Sprintf("; transport %d: key of %d bytes, distances %v", i, len(key), k.DistancesFor(i))
		}
	}
	return s
}

// Pack returns the key's wire form.
func (k *Key) Pack() []byte {
	le := binary.LittleEndian
	b := le.AppendUint64(nil, k.Map)
	b = append(b, byte(k.Kind))
	b = le.AppendUint32(b, uint32(k.Owner))
	b = le.AppendUint64(b, k.Region)
	b = le.AppendUint64(b, k.Base)
	b = le.AppendUint64(b, uint64(k.Size))
	b = append(append(b, byte(len(k.Device))), k.Device...)
	for _, key := range k.Keys {
		b = append(le.AppendUint16(b, uint16(len(key))), key...)
	}
	for _, d := range k.Distances {
		b = binary.AppendUvarint(b, uint64(d))
	}
	return le.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// UnpackKey is the inverse of Pack. The result's Keys point into b.
// It fails with ErrKeyDamaged.
func UnpackKey(b []byte) (Key, error) {
	le := binary.LittleEndian
	if len(b) < keyFixed+keyChecksum {
		return Key{}, fmt.Errorf("%w: only %d bytes", ErrKeyDamaged, len(b))
	}
	body := b[:len(b)-keyChecksum]
	if crc32.ChecksumIEEE(body) != le.Uint32(b[len(body):]) {
		return Key{}, fmt.Errorf("%w: wrong checksum", ErrKeyDamaged)
	}
	k := Key{
		Map: le.Uint64(b), Kind: MemoryKind(b[8]), Owner: PeerID(le.Uint32(b[9:])),
		Region: le.Uint64(b[13:]), Base: le.Uint64(b[21:]), Size: int(le.Uint64(b[29:])),
	}
	if k.Size < 0 || k.Base > math.MaxUint64-uint64(k.Size) {
		return Key{}, fmt.Errorf("%w: bounds overflow", ErrKeyDamaged)
	}
	rest, named := body[keyFixed:], int(body[keyFixed-1])
	if named > len(rest) {
		return Key{}, fmt.Errorf("%w: the device's name is cut short", ErrKeyDamaged)
	}
	k.Device, rest = string(rest[:named]), rest[named:]
	for range bits.OnesCount64(k.Map) {
		if len(rest) < 2 || int(le.Uint16(rest)) > min(len(rest)-2, MaxTransportKey) {
			return Key{}, fmt.Errorf("%w: transport key %d is cut short or too long", ErrKeyDamaged, len(k.Keys))
		}
		end := 2 + int(le.Uint16(rest))
		k.Keys, rest = append(k.Keys, rest[2:end]), rest[end:]
	}
	for len(k.Distances) < len(k.Keys) {
		d, n := binary.Uvarint(rest)
		if n <= 0 {
			break
		}
		k.Distances, rest = append(k.Distances, Distances(d)), rest[n:]
	}
	if len(rest) != 0 {
		return Key{}, fmt.Errorf("%w: %d bytes left over", ErrKeyDamaged, len(rest))
	}
	return k, nil
}
