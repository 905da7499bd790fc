package window

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A target is a member that this rank has addressed. Its remote and its streams are each opened on first use.
type target struct {
	w    *Window
	m    *member
	rank int
	// holder is the process that has the part: peer, or for a resident window its worker.
	peer, holder btl.PeerID

	remote  *bml.Remote
	streams [Lanes]*client.Stream
	// mappingTried says that appends and scatters will not try again to map the part.
	mappingTried bool
	// scattered counts those that it has done under the lock.
	scattered *trace.Count
	// part is the mapped memory that m.mapped points to, for as long as remote is open. viewed says that View has given
	// it to the application.
	part   *[]byte
	viewed bool
	// atomics reaches the part through the window's nic.
	atomics *amrdma.Remote
	// calls counts the calls under way on the target. Close waits for them, and remote is closed only after the last.
	calls int
	// oldest and newest are the ends of the list of pending transfers.
	oldest, newest *transfer
	// finished is broadcast when a transfer ends, and during Close when a call does.
	finished progress.Signal

	// tickets has a ticket for each hold that this rank has on the target's lock.
	tickets []uint64
	shared  bool

	// lastRelayedPut is the number of the latest transfer whose puts are issued only as its pieces leave a device.
	lastRelayedPut uint64
	// staged counts the pending transfers for which a device copies.
	staged int

	puts, updates opCount
	touched       bool
	order
	// failure is why some work was lost. Every later flush returns it.
	failure error
}

// An opCount counts the operations of one kind that have been issued, and that a flush has confirmed.
type opCount struct {
	issued, confirmed uint64
}

func (e *opCount) open() bool { return e.issued != e.confirmed }

// target returns a rank's target, unless the window is closing. The caller holds the lock, as for all methods of a
// target.
func (w *Window) target(rank int) (*target, error) {
	if w.state != open {
		return nil, btl.ErrClosed
	}
	return w.targetOf(rank), nil
}

func (w *Window) targetOf(rank int) *target {
	m, _ := w.member(rank) // the caller has checked the rank
	if m.target == nil {
		m.target = &target{w: w, m: m, rank: rank, peer: w.comm.Members()[rank], holder: w.comm.Members()[rank]}
		if w.resident {
			m.target.holder = m.Worker
		}
		w.targets = append(w.targets, m.target)
	}
	return m.target
}

// lost returns why the part has gone with a process, if it has.
func (t *target) lost() error {
	return cmp.Or(t.w.rank.Process.Lost(t.peer), t.w.rank.Process.Lost(t.holder))
}

// reach returns a target whose remote is ready for an operation. The first call may release the lock for a while.
func (w *Window) reach(ctx context.Context, rank int) (*target, error) {
	t, err := w.target(rank)
	if err != nil {
		return nil, err
	}
	if t.remote == nil {
		if err := t.unpack(ctx); err != nil {
			return nil, err
		}
	}
	if err := t.remote.Peer.Err(); err != nil {
		return nil, err
	}
	return t, progress.Err(ctx)
}

func (t *target) unpack(ctx context.Context) (err error) {
	rank := t.w.rank
	if fetch := rank.Process.Prefetch(t.peer, t.m.key); fetch != nil {
		if err := progress.Err(ctx); err != nil {
			return err
		}
		rank.Engine.Unlock()
		defer fetch(ctx)()
		rank.Engine.Lock()
		if t.w.state != open {
			return btl.ErrClosed
		}
		if err := ctx.Err(); err != nil || t.remote != nil {
			return err
		}
	}
	t.remote, err = rank.Process.Unpack(t.peer, t.m.key)
	if err == nil && t.remote.Mapped != nil {
		t.publish(t.remote.Mapped)
		for lane := range Lanes {
			t.shareLog(lane)
		}
	}
	return err
}

// PeerFailed implements rank.Resource. A dead rank's part is still mapped, so this turns off the fast path to it, and
// the slow path reports the failure.
func (w *Window) PeerFailed(peer btl.PeerID, err error) {
	for _, t := range w.targets {
		if peer == bml.Everyone || t.peer == peer {
			t.m.mapped.Store(nil)
		}
	}
	if w.log != nil && (peer == bml.Everyone || peer == w.rank.Port.Worker || w.comm.Has(peer)) {
		w.log.Interrupt(err)
	}
}

// touch notes that a flush has work for t.
func (t *target) touch() {
	if !t.touched {
		t.touched = true
		t.w.touched = append(t.w.touched, t)
	}
	if !t.m.unflushed.Load() {
		t.m.unflushed.Store(true)
	}
}

// withdrawTransfers cancels the transfers that a failed Close has left pending, as far as the transport allows.
func (t *target) withdrawTransfers() {
	for x := t.oldest; x != nil; {
		newer := x.newer
		if x.withdraw() {
			t.recordFailure(btl.ErrClosed)
			x.end(btl.ErrClosed)
		} else if x.stop != nil {
			t.recordFailure(btl.ErrClosed)
		}
		x = newer
	}
}

func (t *target) close() {
	for _, s := range t.streams {
		if s != nil {
			s.Close()
		}
	}
	if t.calls == 0 {
		t.closeRemotes()
	}
}

// closeRemotes closes the target's keys. No call may be under way.
func (t *target) closeRemotes() {
	if t.remote != nil {
		t.closeRemote()
	}
	if t.atomics != nil {
		t.atomics.Close()
		t.atomics = nil
	}
}

func (t *target) String() string {
	if s := t.streams[Pushed]; s != nil && t.w.resident {
		return s.String()
	}
	return fmt.Sprintf("a one-sided operation on %s of %v", t.w.comm.Messages().PeerName(t.peer), t.w.comm.Messages())
}

// TracePeer implements trace.Peered.
func (t *target) TracePeer() int64 { return int64(t.peer) }
