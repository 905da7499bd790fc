// Package window implements the one-sided windows of package osc on bytes. Package osc adds the element types, and
// package queue builds its queues on a Backing.
//
// An operation takes one of three paths. If the target's part is mapped into this process, it is a load or a store.
// Otherwise puts and gets go through package bml, and updates and locks through package rma. Appends and scatters go to
// the target's DPU worker, through package client, unless the target lets origins that map its part do them.
// On a resident window, every operation goes to that worker.
//
// A Window's exported methods take the rank's lock themselves, and fail on a nil window. Operations on mapped memory
// need no lock at all.
package window

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/coll"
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
	// engine is rank.Engine. Having it here saves Append a load.
	engine *progress.Engine
	// comm is private to the window.
	comm *rank.Comm
	typ  *datatype.Type

	local []byte
	// segment is the shared memory behind local. It is nil if local is the caller's slice, or empty.
	segment *shm.Segment
	// retiring is the segment while it waits to be retired, because reading is set.
	retiring *shm.Segment
	// reading says that a queue's consumer is reading local, without the lock.
	reading bool
	// fate says whether the application has had local.
	fate fate
	// ownPart is target.part for this rank itself, once it has been the target of an operation.
	ownPart *[]byte
	region  *bml.Region
	// log is the first of logs, which has one for each lane.
	log  *client.Log
	logs []*client.Log
	// lateAppends says that the worker has let go of the log although a lost rank may still write to local.
	lateAppends bool
	// queue says that the parts have both lanes, and that appends which do not fit wait for a rewind.
	queue bool
	// resident says that the parts lie in the workers. Such a window has part in place of local, region and logs.
	resident bool
	part     *client.Part
	// nic is nil unless the ranks have agreed on the network's atomics.
	nic *nic

	site *rma.Site
	// exposure is the group of Post, and access that of Start.
	exposure, access group

	// table has every rank's description, and members a member for each rank that this one has named.
	table   coll.Table
	members []atomic.Pointer[member]
	// targets lists the members' targets, and touched those that a flush may have work for.
	targets, touched []*target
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

// A member is what this rank knows of one rank's part. It is made on first use.
type member struct {
	description
	// mapped is the part in this address space. It is nil until the first operation has mapped the part, and whenever
	// it may not be used without the lock. Its user has to keep the pointer alive until it has finished, or Close could
	// unmap the part meanwhile.
	mapped atomic.Pointer[[]byte]
	// unflushed says that a flush has to take the lock.
	unflushed atomic.Bool
	// ordering says that an update has to take the lock, and wait for scatters or gathers.
	ordering atomic.Bool
	target   *target
	// appending and sending are the target's stream, from the first Append or Send until the window closes.
	appending, sending *client.Stream
}

// stillMapped reports whether a read without the lock was valid. If it was not, Close may have replaced the part by
// zeros during the read.
func (m *member) stillMapped(part *[]byte) bool { return m.mapped.Load() == part }

// ErrNotMapped means that a rank's part does not lie in this address space.
var ErrNotMapped = errors.New("not in shared memory")

// View returns a rank's part, if it is mapped.
func (w *Window) View(rank int) ([]byte, error) {
	m, err := w.member(rank)
	if m == nil {
		return nil, err
	}
	if w.resident {
		return nil, fmt.Errorf("a resident part is %w", ErrNotMapped)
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
	size := int(m.Len) * w.typ.Size
	return t.remote.Mapped[:size:size], nil
}

// Len returns the number of elements in a rank's part, or 0.
func (w *Window) Len(rank int) int {
	if m := w.at(rank); m != nil {
		return int(m.Len)
	}
	if w.has(rank) {
		return w.lenOf(rank)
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

func (w *Window) has(rank int) bool { return w != nil && uint(rank) < uint(len(w.members)) }

// member returns the member with a rank. For noRank it returns nil and no error. It needs no lock.
func (w *Window) member(rank int) (*member, error) {
	if m := w.at(rank); m != nil {
		return m, nil
	}
	return w.newMember(rank)
}

func (w *Window) newMember(rank int) (*member, error) {
	if !w.has(rank) {
		return nil, w.noMember(rank)
	}
	w.members[rank].CompareAndSwap(nil, &member{description: w.describe(rank)})
	return w.members[rank].Load(), nil
}

// at returns the member with a rank if that has been made, and otherwise nil. It and quick are inlined into the fast
// paths, which leave first uses and all errors to the slow paths.
func (w *Window) at(rank int) *member {
	if w == nil || uint(rank) >= uint(len(w.members)) {
		return nil
	}
	return w.members[rank].Load()
}

// quick returns m's mapped part if n elements at an offset in it can be used without the lock, and otherwise nil. m may
// be nil.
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

// span is like member, and also checks that n elements at an offset lie within the member's part.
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
