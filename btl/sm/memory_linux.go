package sm

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/rma/direct"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// directFrom is zero, which means never. Messages go through the rings at every size, unless the user forces another
// protocol.
const directFrom = 0

// memory is the module's one-sided state.
type memory struct {
	token uint64
	// singleCopy remembers, per peer, whether the kernel lets this process into its memory.
	singleCopy   map[btl.PeerID]process
	noSingleCopy bool
	// hazards is this module's table, and slots has its slot in each neighbour's.
	hazards hazardTable
	slots   map[btl.PeerID]hazardSlot
	// revoked lists the registrations that a neighbour is still copying to or from. alarm has them looked at again.
	revoked []*registration
	alarm   *time.Timer
	recheck time.Duration

	registrations pool.Pool[registration]
	remotes       pool.Pool[crossRegion]
}

func (mem *memory) init(cfg btl.Config) (err error) {
	mem.token, mem.singleCopy = rand.Uint64(), map[btl.PeerID]process{}
	mem.slots = map[btl.PeerID]hazardSlot{}
	mem.noSingleCopy, err = settings.Values(cfg.Settings).Bool(settings.NoSingleCopy)
	return err
}

func (mem *memory) identity() (at, token uint64) {
	return raw.Address(raw.BytesOf(&mem.token)), mem.token
}

// A key is the region's address and size, the address and value of its registration's stamp,
// the handle of the owner's hazard table, and then the segment's handle if it has one.
const (
	keyWords = 32
	keyFixed = keyWords + shm.HandleSize
)

type registration struct {
	m     *module
	stamp uint64
	// current is stamp until the key is revoked, and then zero. A peer reads it before each copy.
	current atomic.Uint64
	bytes   []byte
	key     []byte
	done    btl.Completion
}

func (m *module) Register(mem btl.Memory) (btl.Registration, error) {
	if err := mem.Kind.Check(); err != nil {
		return nil, err
	}
	if err := m.memory.hazards.open(); err != nil {
		return nil, err
	}
	r := m.memory.registrations.Get()
	r.m, r.stamp, r.bytes = m, rand.Uint64()|1, mem.Bytes
	r.current.Store(r.stamp)
	r.key = r.key[:0]
	for _, word := range [...]uint64{raw.Address(r.bytes), uint64(len(r.bytes)), raw.Address(raw.BytesOf(&r.current)), r.stamp} {
		r.key = binary.LittleEndian.AppendUint64(r.key, word)
	}
	r.key = shm.AppendHandle(append(r.key, m.memory.hazards.handle[:]...), mem.File)
	return r, nil
}

func (r *registration) Key() []byte { return r.key }

// A mappedRegion is a neighbour's segment in this address space.
type mappedRegion struct{ direct.Region }

func (r mappedRegion) Close() { shm.Retire(r.Region) }

func (r mappedRegion) Unmap() { shm.Unmap(r.Region) }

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
	slot, err := m.memory.slotAt(peer.ID, key[keyWords:keyFixed])
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoSingleCopy, err)
	}
	r := m.memory.remotes.Get()
	*r = crossRegion{
		pool: &m.memory.remotes, owner: owner, hazard: slot.stamp(),
		base: le.Uint64(key), size: size, stampAt: le.Uint64(key[16:]), stamp: le.Uint64(key[24:]),
	}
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
