// Package board is the shared memory in which the members of a communicator that are on one host meet for collectives.
//
// Each member has a ring that only it writes, and that all can read. The members go through the same rounds in the same
// order, each of a size that all know. So a round lies at the same position in every ring, and nothing has to say where.
// In a round a member may post data, and may read what others have posted. A post costs the same for any number of
// readers, and needs no connection to them.
//
// Nothing here waits or locks. docs/wire-formats.md has the layout.
package board

import (
	"math/bits"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

const (
	line = 64
	// A ring has Depth slots, each with a cell of one line and a body of SlotSize bytes. A round takes whole slots.
	Depth    = 64
	SlotSize = 8 << 10
	ringSize = Depth * SlotSize
	// A cell is a position, a Label, and CellData bytes, which thus reach a reader with the news of the post.
	cellHeader = 24
	CellData   = line - cellHeader
	// A member says how far it has read only every releaseEvery slots, because a writer that waits for room polls that word.
	releaseEvery = Depth / 4
	// MaxRound is the most bytes in a round. Two such rounds fit in a ring beside the slots that are skipped at its end,
	// and those that have been read but not released.
	MaxRound = Depth / 4 * SlotSize
)

// A member's control area has its cells, a line for how far it has read, one for the name of its bell, and a bit for each
// member that sleeps until it posts or releases.
const (
	releasedAt = Depth * line
	bellAt     = releasedAt + 2*line
	sleepersAt = bellAt + line
)

func controlSize(members int) int { return (sleepersAt + (members+7)/8 + 2*line - 1) &^ (2*line - 1) }

// Size returns the size of the segment for a board. Only the pages that are used take memory.
func Size(members int) int { return members * (controlSize(members) + ringSize) }

// A Label says which collective a post belongs to.
type Label struct {
	// Signature is that of the collective, and History a digest of all the earlier ones'.
	Signature, History uint64
}

// An Area is a part of a post.
type Area int

// The areas: the data in the cell and in the body of the current round, and of the round before.
const (
	Cell Area = iota
	Body
	CellBefore
	BodyBefore
	Areas
)

// A Board is one member's view of the segment.
type Board struct {
	shm.StoreChoice
	segment       []byte
	members, self int
	controlSize   int
	bell          *Bell
	sleepers      []atomic.Uint64

	// offsets has where the first member's areas start.
	offsets [Areas]int
	// position counts the slots before the current round, from 1.
	position uint64
	// next is the position after the current round, and released what this member last said that it had read up to.
	next, released uint64
	// All members have released free. Those before the member lagging have released enough for the round that waits.
	free, nextFree uint64
	lagging        int
	// unflushed says that a member may have fallen asleep just as this one posted or released.
	unflushed bool
}

// New takes over a mapping of Size(members) bytes, of which self is a member.
func New(segment []byte, members, self int, bell *Bell) *Board {
	b := &Board{segment: segment, members: members, self: self, controlSize: controlSize(members), bell: bell}
	b.sleepers = raw.Slice[atomic.Uint64](b.control(self)[sleepersAt:])[:(members+63)/64]
	copy(b.control(self)[bellAt:], bell.name[:])
	return b
}

// Close unmaps the segment. The other members can still read what this one has posted.
func (b *Board) Close() {
	b.Flush()
	shm.Unmap(b.segment)
	b.segment, b.sleepers = nil, nil
}

func (b *Board) control(member int) []byte { return b.segment[member*b.controlSize:] }

// A header is the start of a cell.
type header struct {
	position atomic.Uint64
	Label
}

func (b *Board) header(member int) *header {
	at := member*b.controlSize + b.offsets[Cell]
	return raw.At[header](b.segment[at-cellHeader : at])
}

// Open begins the next round, of up to MaxRound bytes from each member. The round before stays readable until Release.
//
// A member that is going to post needs room in its ring. If there is none, Open does nothing, and returns a member that
// has yet to read an earlier round.
func (b *Board) Open(size int, posts bool) (lagging int, ok bool) {
	start, slots := b.next, uint64(max(size+SlotSize-1, SlotSize))/SlotSize
	if at := start % Depth; at+slots > Depth {
		start += Depth - at
	}
	if posts && start+slots > b.free+Depth && !b.findRoom(start+slots-Depth) {
		return b.lagging, false
	}
	slot := int(start % Depth)
	b.offsets[CellBefore], b.offsets[BodyBefore] = b.offsets[Cell], b.offsets[Body]
	b.offsets[Cell], b.offsets[Body] = slot*line+cellHeader, b.members*b.controlSize+slot*SlotSize
	b.position, b.next = start+1, start+slots
	return 0, true
}

// findRoom reports whether all other members have released a position. It resumes with the one that last had not.
func (b *Board) findRoom(position uint64) bool {
	if b.lagging == 0 {
		b.nextFree = b.next
	}
	for ; b.lagging < b.members; b.lagging++ {
		if b.lagging == b.self {
			continue
		}
		released := raw.Word64(b.control(b.lagging)[releasedAt:]).Load()
		if released < position {
			return false
		}
		b.nextFree = min(b.nextFree, released)
	}
	b.free, b.lagging = b.nextFree, 0
	return true
}

// Offset returns where a member's data starts in an area of a board for so many members.
func (a Area) Offset(member, members int) int {
	if a == Cell || a == CellBefore {
		return member * controlSize(members)
	}
	return member * ringSize
}

// Data returns bytes of an area.
func (b *Board) Data(area Area, offset, size int) []byte {
	return b.segment[b.offsets[area&(Areas-1)]+offset:][:size]
}

// Post shows the others this member's Data of the current round.
func (b *Board) Post(label Label) {
	raw.RaceSync()
	h := b.header(b.self)
	h.Label = label
	raw.StoreRelease64(&h.position, b.position)
	b.wakeSleepers()
	// The cell after the next is one that nobody polls yet.
	raw.PrefetchForWrite(b.control(b.self)[(b.next+1)%Depth*line:][:line])
}

// Posted returns the label of a member's post in the current round, if it has posted.
func (b *Board) Posted(member int) (label Label, ok bool) {
	h := b.header(member)
	if h.position.Load() != b.position {
		return label, false
	}
	raw.RaceSync()
	return h.Label, true
}

// Prefetch asks for the cell of a member's post, so that the cache misses for several members overlap.
func (b *Board) Prefetch(member int) { raw.Prefetch(b.Data(Cell, member*b.controlSize, CellData)) }

// Release says that this member has read all that it wants of the rounds so far.
func (b *Board) Release() {
	if b.next-b.released >= releaseEvery {
		b.released = b.next
		raw.StoreRelease64(raw.Word64(b.control(b.self)[releasedAt:]), b.next)
		b.wakeSleepers()
	}
}

// Arm has this member's bell rung when another next posts or releases. The caller must then look once more.
func (b *Board) Arm(member int) {
	raw.Word64(b.control(member)[sleepersAt+b.self/64*8:]).Or(1 << (b.self % 64))
	raw.Fence()
}

// Flush wakes the members that fell asleep just as this one posted or released. Those have no fence, so the CPU may look
// for sleepers there before its store is visible. One fence here covers several steps.
func (b *Board) Flush() {
	if b.unflushed {
		raw.Fence()
		b.wakeSleepers()
		b.unflushed = false
	}
}

func (b *Board) wakeSleepers() {
	b.unflushed = true
	for i := range b.sleepers {
		if b.sleepers[i].Load() == 0 {
			continue
		}
		for set := b.sleepers[i].Swap(0); set != 0; set &= set - 1 {
			b.bell.ring(bellName(b.control(64*i + bits.TrailingZeros64(set))[bellAt:]))
		}
	}
}
