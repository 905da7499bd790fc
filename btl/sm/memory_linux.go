package sm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/rma/direct"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// memory is the module's one-sided state.
type memory struct {
	noSingleCopy bool
	// tracer is the argument for PR_SET_PTRACER, or 0.
	tracer uintptr
	// tokenPage holds the token of this module's process.
	tokenPage []byte
	// segment holds table, and handle names it. All three are nil until something is registered.
	segment *shm.Segment
	table   table
	handle  []byte
	// stampsUsed counts the words of the table that have ever held a stamp. freeStamps lists those that hold none now.
	stampsUsed int
	freeStamps []int
	// revoked lists the registrations that a neighbour is still copying to or from. alarm has them looked at again.
	revoked []*registration
	alarm   *time.Timer
	recheck time.Duration

	owners   map[btl.PeerID]*owner
	longGets pool.Queue[longGet]
	// copied counts the bytes of single copies since a poll was last cut short for them.
	copied int

	registrations pool.Pool[registration]
	remotes       pool.Pool[crossRegion]
}

// init returns what neighbours need in order to reach this process.
func (mem *memory) init(cfg btl.Config) (self process, err error) {
	mem.owners = map[btl.PeerID]*owner{}
	mem.noSingleCopy, err = settings.Values(cfg.Settings).Bool(settings.NoSingleCopy)
	if err != nil {
		return self, err
	}
	mem.tokenPage, err = shm.RandomPage()
	if err != nil {
		return self, err
	}
	self = process{ID: uint32(os.Getpid()), TokenAt: raw.Address(mem.tokenPage), Token: rand.Uint64() | 1}
	raw.Word64(mem.tokenPage).Store(self.Token)
	return self, nil
}

func (mem *memory) openTable() error {
	segment, err := shm.Create("table", tableSize)
	if err != nil {
		return err
	}
	mem.handle = shm.Export(segment.File)
	if mem.handle == nil {
		segment.CloseFile()
		shm.Unmap(segment.Bytes)
		return errors.New("no socket is left for sharing memory")
	}
	mem.segment, mem.table = segment, segment.Bytes
	mem.nameTracer()
	return nil
}

// takeStamp returns the index of a free word in the table.
func (mem *memory) takeStamp() (int, error) {
	if last := len(mem.freeStamps) - 1; last >= 0 {
		index := mem.freeStamps[last]
		mem.freeStamps = mem.freeStamps[:last]
		return index, nil
	}
	if mem.stampsUsed == maxStamps {
		return 0, fmt.Errorf("%d regions are registered already", maxStamps)
	}
	mem.stampsUsed++
	return mem.stampsUsed - 1, nil
}

// close unmaps the token, which ends all single-copy access to this module's memory.
func (mem *memory) close() {
	for mem.longGets.Len() > 0 {
		mem.longGets.Pop().done.Complete(btl.ErrClosed)
	}
	for _, o := range mem.owners {
		o.close()
	}
	if mem.segment != nil {
		shm.Unexport(mem.handle)
		mem.segment.CloseFile()
		shm.Unmap(mem.table)
	}
	if mem.tokenPage != nil {
		shm.Unmap(mem.tokenPage)
	}
	*mem = memory{}
}

// A key is the region's address and size, the index and value of its registration's stamp,
// the handle of the owner's table, and then the segment's handle if it has one.
const (
	keyWords = 32
	keyFixed = keyWords + shm.HandleSize
)

type registration struct {
	m *module
	// stamp is in the table, at index, until the key is revoked.
	stamp uint64
	index int
	// bytes keeps the memory from the garbage collector. Being stored here also keeps it off any stack, which could move.
	bytes       []byte
	handle, key []byte
	done        btl.Completion
}

func (m *module) Register(region btl.Memory) (btl.Registration, error) {
	if err := region.Kind.Check(); err != nil {
		return nil, err
	}
	mem := &m.memory
	if mem.tokenPage == nil {
		return nil, btl.ErrClosed
	}
	if mem.table == nil {
		if err := mem.openTable(); err != nil {
			return nil, err
		}
	}
	index, err := mem.takeStamp()
	if err != nil {
		return nil, err
	}
	r := mem.registrations.Get()
	*r = registration{m: m, stamp: rand.Uint64() | 1, index: index, bytes: region.Bytes, handle: shm.Export(region.File), key: r.key[:0]}
	mem.table.stamp(index).Store(r.stamp)
	for _, word := range [...]uint64{raw.Address(r.bytes), uint64(len(r.bytes)), uint64(index), r.stamp} {
		r.key = binary.LittleEndian.AppendUint64(r.key, word)
	}
	r.key = append(r.key, mem.handle...)
	r.key = append(r.key, r.handle...)
	return r, nil
}

func (r *registration) Key() []byte { return r.key }

// A mappedRegion is a neighbour's segment in this address space.
type mappedRegion struct{ direct.Region }

func (r mappedRegion) Close() { shm.Retire(r.Region) }

func (r mappedRegion) Unmap() { shm.Unmap(r.Region) }

func (m *module) Resolve(peer btl.Peer, key []byte) (btl.Remote, error) {
	le := binary.LittleEndian
	if len(key) < keyFixed || int(le.Uint64(key[8:])) < 0 || le.Uint64(key[16:]) >= maxStamps {
		return nil, btl.ErrKeyDamaged
	}
	base, size, index, stamp := le.Uint64(key), int(le.Uint64(key[8:])), int(le.Uint64(key[16:])), le.Uint64(key[24:])
	if len(key) > keyFixed {
		if _, err := m.neighbour(peer); err != nil {
			return nil, err
		}
		if mapped, err := shm.Import(key[keyFixed:], size); err == nil {
			return mappedRegion{mapped}, nil
		}
	}
	o, err := m.ownerOf(peer, key[keyWords:keyFixed])
	if err == nil {
		err = o.usable()
	}
	if err != nil {
		return nil, err
	}
	r := m.memory.remotes.Get()
	*r = crossRegion{m: m, owner: o, base: base, size: size, current: o.table.stamp(index), stamp: stamp}
	return r, nil
}
