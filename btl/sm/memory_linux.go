package sm

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/direct"
	"github.com/gorun-hpc/mpi/internal/raw"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/shm"
	"github.com/gorun-hpc/mpi/internal/slab"
)

// directFrom is the size from which one copy by the kernel beats two through a ring.
const directFrom = 0

// memory is the module's one-sided state.
type memory struct {
	token uint64
	// singleCopy remembers, per peer, whether the kernel lets this process into its memory.
	singleCopy   map[btl.PeerID]process
	noSingleCopy bool

	registrations slab.Pool[registration]
	remotes       slab.Pool[crossRegion]
}

func (mem *memory) init(cfg btl.Config) (err error) {
	mem.token, mem.singleCopy = rand.Uint64(), map[btl.PeerID]process{}
	mem.noSingleCopy, err = settings.Values(cfg.Settings).Bool(settings.NoSingleCopy)
	return err
}

func (mem *memory) identity() (at, token uint64) {
	return raw.Address(raw.BytesOf(&mem.token)), mem.token
}

// A key is the region's address and size, the address and value of its
// registration's stamp, and then the segment's handle if it has one.
const keyFixed = 32

type registration struct {
	owner *memory
	// stamp is zero once closed, which is how a peer that copies by itself sees the revocation.
	stamp uint64
	bytes []byte
	key   []byte
}

func (m *module) Register(mem btl.Memory) (btl.Registration, error) {
	if err := mem.Kind.Check(); err != nil {
		return nil, err
	}
	r := m.memory.registrations.Get()
	r.owner, r.stamp, r.bytes = &m.memory, rand.Uint64()|1, mem.Bytes
	r.key = r.key[:0]
	for _, word := range [...]uint64{raw.Address(r.bytes), uint64(len(r.bytes)), raw.Address(raw.BytesOf(&r.stamp)), r.stamp} {
		r.key = binary.LittleEndian.AppendUint64(r.key, word)
	}
	r.key = shm.AppendHandle(r.key, mem.File)
	return r, nil
}

func (r *registration) Key() []byte { return r.key }

func (r *registration) Close() {
	r.stamp, r.bytes = 0, nil
	r.owner.registrations.Put(r)
}

// A mappedRegion is a neighbour's segment in this address space.
type mappedRegion struct{ direct.Region }

func (r mappedRegion) Close() { shm.Retire(r.Region) }

func (m *module) Resolve(peer btl.Peer, key []byte) (btl.Remote, error) {
	owner, err := m.process(peer)
	if err != nil {
		return nil, err
	}
	le := binary.LittleEndian
	if len(key) < keyFixed || int(le.Uint64(key[8:])) < 0 {
		return nil, btl.ErrKeyDamaged
	}
	size := int(le.Uint64(key[8:]))
	if len(key) > keyFixed {
		if mapped, err := shm.Import(key[keyFixed:], size); err == nil {
			return mappedRegion{mapped}, nil
		}
	}
	if owner == denied {
		return nil, errNoSingleCopy
	}
	r := m.memory.remotes.Get()
	*r = crossRegion{pool: &m.memory.remotes, owner: owner, base: le.Uint64(key), size: size, stampAt: le.Uint64(key[16:]), stamp: le.Uint64(key[24:])}
	return r, nil
}

var errNoSingleCopy = fmt.Errorf("%w: single-copy access is not allowed", btl.ErrUnreachable)

// process returns a neighbour's process, or denied if its memory is out of reach.
func (m *module) process(peer btl.Peer) (process, error) {
	if p, known := m.memory.singleCopy[peer.ID]; known {
		return p, nil
	}
	a, err := m.neighbour(peer)
	if err != nil {
		return denied, err
	}
	p := process(a.Process)
	var token uint64
	if m.memory.noSingleCopy || p.read(raw.BytesOf(&token), a.TokenAt) != nil || token != a.Token {
		p = denied
	}
	m.memory.singleCopy[peer.ID] = p
	return p, nil
}
