// Package window implements one-sided windows on bytes. Package osc gives them their types.
//
// Exported methods take the rank's lock themselves, and fail on a nil window.
// Operations on mapped memory need no lock at all.
package window

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// noRank is mpi.NoRank.
const noRank = -1

var errNil = errors.New("nil window")

// A Window is one rank's view of a window.
type Window struct {
	rank *rank.Rank
	// engine is the rank's, two loads nearer.
	engine *progress.Engine
	// comm is private to the window.
	comm *rank.Comm
	typ  *datatype.Type

	local []byte
	// segment backs local, unless that is the caller's or empty.
	segment *shm.Segment
	// retiring is the segment while its retirement waits for reading.
	retiring *shm.Segment
	// reading says that a queue's consumer is reading local, without the lock.
	reading bool
	fate    fate
	// ownPart is the part of the target that is this rank, if it has been addressed.
	ownPart *[]byte
	region  *bml.Region
	log     *client.Log
	// waitForRoom makes appends that do not fit wait for a rewind.
	waitForRoom bool
	// nic is nil unless the ranks have agreed on the network's atomics.
	nic *nic

	site *rma.Site
	// exposure is the group of Post, and access that of Start.
	exposure, access group

	members []member
	// touched lists the targets that a flush may have work for.
	touched []*target
	// state only ever advances.
	state state

	calls pool.Pool[call]
	// counts holds the bodies of notifications.
	counts       pool.Pool[int]
	transfers    pool.Pool[transfer]
	lastTransfer uint64
	spareFlushes []flush
}

type state uint8

const (
	open state = iota
	// closing refuses new operations, while those under way finish.
	closing
	closed
)

// A member is what every rank knows of one rank's part.
type member struct {
	description
	// mapped is the part in this address space, once known, while it may be used without the lock.
	// Its user keeps the pointer alive until it has finished, or Close could unmap the part under it.
	mapped atomic.Pointer[[]byte]
	// unflushed says that a flush has to take the lock.
	unflushed atomic.Bool
	// scattering says that an update has to take the lock, and wait for scatters.
	scattering atomic.Bool
	target     *target
	// appending is the target's stream, from the first Append until the window closes.
	appending *client.Stream
}

// stillMapped is for after a read without the lock. If it is false, Close may have put zeros in the part's place meanwhile.
func (m *member) stillMapped(part *[]byte) bool { return m.mapped.Load() == part }

// ErrNotMapped means that a rank's part does not lie in this address space.
var ErrNotMapped = errors.New("not in shared memory")

// View returns a rank's part, if it is mapped.
func (w *Window) View(rank int) ([]byte, error) {
	m, err := w.member(rank)
	if m == nil {
		return nil, err
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	t, err := w.reach(context.Background(), rank)
	switch {
	case err != nil || m.Len == 0:
		return nil, err
	case rank == w.comm.Rank():
		return w.Local(), nil
	case t.remote.Mapped == nil:
		return nil, ErrNotMapped
	}
	t.viewed = true
	return t.remote.Mapped, nil
}

// Len returns the number of elements in a rank's part, or 0.
func (w *Window) Len(rank int) int {
	if m, _ := w.member(rank); m != nil {
		return int(m.Len)
	}
	return 0
}

// lockOpen takes the lock, unless it returns an error because the window is not open.
func (w *Window) lockOpen() error {
	if w == nil {
		return errNil
	}
	w.rank.Engine.Lock()
	if w.state != open {
		w.rank.Engine.Unlock()
		return btl.ErrClosed
	}
	return nil
}

// member returns nil, and no error, for noRank.
func (w *Window) member(rank int) (*member, error) {
	if m := w.at(rank); m != nil {
		return m, nil
	}
	return nil, w.noMember(rank)
}

// at is member without the reason. It and quick are inlined into the fast paths, which leave all errors to the slow ones.
func (w *Window) at(rank int) *member {
	if w == nil || uint(rank) >= uint(len(w.members)) {
		return nil
	}
	return &w.members[rank]
}

// quick returns the part of m, which may be nil, if n elements at an offset in it can be used without the lock.
func (m *member) quick(off, n int) *[]byte {
	if m == nil || off < 0 || n > int(m.Len)-off {
		return nil
	}
	return m.mapped.Load()
}

func (w *Window) noMember(rank int) error {
	switch {
	case w == nil:
		return errNil
	case rank == noRank:
		return nil
	}
	_, err := w.comm.Member(rank)
	return err
}

// span is member for an access to n elements at an offset.
func (w *Window) span(rank, off, n int) (*member, error) {
	m, err := w.member(rank)
	if m != nil && (off < 0 || n > int(m.Len)-off) {
		return nil, m.rangeError(off, n)
	}
	return m, err
}

func (m *member) rangeError(off, n int) error {
	return fmt.Errorf("%w: %d elements at offset %d, in a window of %d", btl.ErrRange, n, off, m.Len)
}
