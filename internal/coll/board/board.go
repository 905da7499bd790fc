// Package board is the shared memory in which the members of a communicator that are on one host meet for collectives.
//
// The members go through the same rounds in the same order. In each, a member may post data, and may read what others
// have posted. A post costs the same for any number of readers, and needs no connection to them.
//
// Each member has a ring of cells, one for each round, and a ring of bytes for the posts that do not fit their cell. Only
// it writes to them. Nothing here waits or locks. docs/wire-formats.md has the layout.
package board

import (
	"math/bits"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

const (
	line = 64
	// Depth is the number of cells in a ring, and so how many rounds a member can post ahead of the slowest.
	Depth = 64
	// A cell is one line: a header, and the data of a small post, which thus reaches a reader with the news of it.
	headerSize = 24
	cellData   = line - headerSize
	ringSize   = 512 << 10
	// MaxPost is the most bytes in a post. Two such posts fit in a ring beside what is skipped at its end.
	MaxPost = ringSize / 4
)

// A header is the start of a cell.
type header struct {
	// stamp is stored last. It is the round, and in its low placeBits 0 for a post in the cell, or else 1 more than the
	// line of the ring at which the post starts.
	stamp atomic.Uint64
	Label
}

const placeBits = 14

// A Label says which collective a post belongs to.
type Label struct{ Signature, Detail uint64 }

// A member's control area has its cells, the last round that it has released, its bell and mark, and a bit for each
// member that sleeps until it posts or releases. Each lies in a pair of lines of its own, as processors fetch them so.
//
// A writer that is out of cells polls a copy of the released round that changes only every releaseEvery rounds. Otherwise
// it would take that line from the reader in each of a series of small collectives.
const (
	releasedAt       = Depth * line
	lazilyReleasedAt = releasedAt + 2*line
	bellAt           = lazilyReleasedAt + 2*line
	heardAt          = bellAt + len(bellName{})
	markAt           = heardAt + 8
	sleepersAt       = bellAt + line
	releaseEvery     = Depth / 4
)

func controlSize(members int) int { return (sleepersAt + (members+7)/8 + 2*line - 1) &^ (2*line - 1) }

// Size returns the size of the segment for a board. Only the pages that are used take memory.
func Size(members int) int { return members * (controlSize(members) + ringSize) }

// A Board is one member's view of the segment.
type Board struct {
	// StoreChoice copies large data into a post.
	shm.StoreChoice
	segment       []byte
	members, self int
	controlSize   int
	bell          *Bell
	sleepers      []atomic.Uint64

	// round is the current one, from 1. stamps has this member's for that and the one before, by their parity.
	round  uint64
	stamps [2]uint64
	// written counts the bytes that have passed through this member's ring, and starts has that count for each round.
	written uint64
	starts  [Depth]uint64

	lazilyReleased uint64
	// All other members have released the round free. Those before the member lagging have released nextFree, which is
	// enough for the post that waits.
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

// A Mark says how far a member has got, for those that have long waited for it. Most values are the caller's to choose.
type Mark uint64

// A member's mark is Absent until its first Show. It shows Closed if the others might not learn otherwise that it has gone.
const (
	Absent Mark = 0
	Closed Mark = 1
)

// Show sets this member's mark.
func (b *Board) Show(m Mark) { raw.StoreRelease64(raw.Word64(b.control(b.self)[markAt:]), uint64(m)) }

// Mark returns a member's.
func (b *Board) Mark(member int) Mark { return Mark(raw.Word64(b.control(member)[markAt:]).Load()) }

func (b *Board) control(member int) []byte { return b.segment[member*b.controlSize:] }

func (b *Board) cell(member int, round uint64) *[line]byte {
	return (*[line]byte)(b.segment[member*b.controlSize+int(round%Depth)*line:])
}

func (b *Board) header(member int, round uint64) *header {
	return raw.At[header](b.cell(member, round)[:])
}

// Open begins the next round, in which this member does not post. The round before stays readable until Release.
func (b *Board) Open() {
	b.round++
	b.starts[b.round%Depth] = b.written
}

// OpenToPost is Open for a member that is going to post up to MaxPost bytes. If there is no room for them, it does
// nothing, and returns a member that has yet to release an earlier round.
func (b *Board) OpenToPost(size int) (lagging int, ok bool) {
	round, end := b.round+1, b.written
	if round > b.free+Depth && !b.awaitRelease(round-Depth, lazilyReleasedAt) {
		return b.lagging, false
	}
	stamp := round << placeBits
	if size > cellData {
		if end%ringSize+uint64(size) > ringSize {
			end += ringSize - end%ringSize
		}
		stamp += end%ringSize/line + 1
		end += uint64(size+line-1) &^ (line - 1)
		overwritten := b.free
		for overwritten < b.round && end-b.starts[(overwritten+1)%Depth] > ringSize {
			overwritten++
		}
		if overwritten > b.free && !b.awaitRelease(overwritten, releasedAt) {
			return b.lagging, false
		}
	}
	b.Open()
	b.stamps[round%2], b.written = stamp, end
	return 0, true
}

// awaitRelease reports whether all other members have released a round. It resumes with the one that last had not.
func (b *Board) awaitRelease(round uint64, word int) bool {
	if b.lagging == 0 {
		b.nextFree = b.round
	}
	for ; b.lagging < b.members; b.lagging++ {
		if b.lagging == b.self {
			continue
		}
		released := raw.Word64(b.control(b.lagging)[word:]).Load()
		if released < round {
			return false
		}
		b.nextFree = min(b.nextFree, released)
	}
	b.free, b.lagging = b.nextFree, 0
	return true
}

// Data returns a member's post in the current round, or with age 1 in the round before, and perhaps more bytes behind it.
// The post must be this member's own, or one that Posted has found.
func (b *Board) Data(member int, age uint64) []byte {
	cell, stamp := b.cell(member, b.round-age), b.stamps[(b.round-age)%2]
	if member != b.self {
		stamp = raw.At[header](cell[:]).stamp.Load()
	}
	if place := int(stamp % (1 << placeBits)); place > 0 {
		return b.segment[b.members*b.controlSize+member*ringSize:][(place-1)*line : ringSize]
	}
	return cell[headerSize:]
}

// Post shows the others this member's Data of the current round.
func (b *Board) Post(label Label) {
	raw.RaceSync()
	h := b.header(b.self, b.round)
	h.Label = label
	raw.StoreRelease64(&h.stamp, b.stamps[b.round%2])
	b.wakeSleepers()
	raw.PrefetchForWrite(b.cell(b.self, b.round+2)[:]) // the first that nobody polls yet
}

// Posted returns the label of a member's post in the current round, if it has posted.
func (b *Board) Posted(member int) (label Label, ok bool) {
	h := b.header(member, b.round)
	if h.stamp.Load()>>placeBits != b.round {
		return label, false
	}
	raw.RaceSync()
	return h.Label, true
}

// Prefetch asks for the cell of a member's post, so that the cache misses for several members overlap.
func (b *Board) Prefetch(member int) { raw.Prefetch(b.cell(member, b.round)[:]) }

// Release says that this member has read all that it wants of the rounds so far.
func (b *Board) Release() {
	control := b.control(b.self)
	raw.StoreRelease64(raw.Word64(control[releasedAt:]), b.round)
	if b.round-b.lazilyReleased >= releaseEvery {
		b.lazilyReleased = b.round
		raw.StoreRelease64(raw.Word64(control[lazilyReleasedAt:]), b.round)
	}
	b.wakeSleepers()
}

// Arm has this member's bell rung when another next posts or releases. The caller must then look once more.
func (b *Board) Arm(member int) {
	raw.StoreRelease64(raw.Word64(b.control(b.self)[heardAt:]), b.bell.heard.Load())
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
		if b.sleepers[i].Load() != 0 {
			b.wake(i)
		}
	}
}

func (b *Board) wake(word int) {
	for set := b.sleepers[word].Swap(0); set != 0; set &= set - 1 {
		sleeper := b.control(64*word + bits.TrailingZeros64(set))
		b.bell.ring(bellName(sleeper[bellAt:]), raw.Word64(sleeper[heardAt:]).Load())
	}
}
