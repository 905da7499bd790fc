// Package self is the transport from a process to itself: an implementation of package btl that queues messages in
// memory. Importing it registers it.
package self

import (
	"encoding/binary"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/rma/direct"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

func init() {
	btl.Register(btl.Factory{Name: "self", Exclusivity: 400, Reach: btl.SameProcess, Open: open})
}

const (
	maxMessage = 64 << 10
	maxQueued  = 256 << 10
	// A message's header holds its length and, in the fifth byte, its tag.
	headerSize = 8
)

// The module is its own only endpoint.
type module struct {
	cfg btl.Config
	// Handlers send into queued while Poll walks the other buffer.
	queued, delivered []byte
	reserved          int
	armed             bool
	regions           pool.Table[[]byte]
}

func open(cfg btl.Config) (btl.Module, error) { return &module{cfg: cfg}, nil }

func (m *module) Caps() btl.Caps {
	return btl.Caps{MaxMessage: maxMessage, Put: btl.Native, Get: btl.Native, Atomics: btl.Native, DirectFrom: 1}
}

func (m *module) Address() []byte { return nil }

func (m *module) Connect(peer btl.Peer) (btl.Endpoint, error) {
	if peer.ID != m.cfg.Self {
		return nil, btl.ErrUnreachable
	}
	return m, nil
}

func (m *module) Reserve(n int) []byte {
	if len(m.queued) >= maxQueued {
		return nil
	}
	m.reserved = len(m.queued)
	m.queued = slices.Grow(m.queued, headerSize+n)[:m.reserved+headerSize+n]
	binary.LittleEndian.PutUint32(m.queued[m.reserved:], uint32(n))
	return m.queued[m.reserved+headerSize:]
}

func (m *module) Commit(tag btl.Tag) {
	m.queued[m.reserved+4] = byte(tag)
	if m.armed {
		m.armed = false
		m.cfg.Wake()
	}
}

func (m *module) Poll() int {
	if len(m.queued) == 0 {
		return 0
	}
	m.queued, m.delivered = m.delivered[:0], m.queued
	count := 0
	for b := m.delivered; len(b) > 0; count++ {
		end := headerSize + int(binary.LittleEndian.Uint32(b))
		if err := m.cfg.Router.Deliver(m.cfg.Self, btl.Tag(b[4]), b[headerSize:end:end]); err != nil {
			m.cfg.Fail(m.cfg.Self, err)
		}
		b = b[end:]
	}
	return count
}

func (m *module) Push() {}

func (m *module) Arm() bool {
	m.armed = len(m.queued) == 0
	return m.armed
}

func (m *module) Disarm() { m.armed = false }

func (m *module) Close() error { return nil }

type registration struct {
	m   *module
	key [8]byte
}

func (m *module) Register(mem btl.Memory) (btl.Registration, error) {
	if err := mem.Kind.Check(); err != nil {
		return nil, err
	}
	r := &registration{m: m}
	binary.LittleEndian.PutUint64(r.key[:], m.regions.Add(mem.Bytes))
	return r, nil
}

func (r *registration) Key() []byte { return r.key[:] }

func (r *registration) Close() { r.m.regions.Remove(binary.LittleEndian.Uint64(r.key[:])) }

func (m *module) Resolve(peer btl.Peer, key []byte) (btl.Remote, error) {
	if peer.ID != m.cfg.Self {
		return nil, btl.ErrUnreachable
	}
	if len(key) != 8 {
		return nil, btl.ErrKeyDamaged
	}
	mem, ok := m.regions.Get(binary.LittleEndian.Uint64(key))
	if !ok {
		return nil, btl.ErrKeyRevoked
	}
	return direct.Region(mem), nil
}
