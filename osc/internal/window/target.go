package window

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/client"
)

// A target is a member that this rank has addressed. Its two paths are set up on first use.
type target struct {
	w    *Window
	m    *member
	rank int
	peer btl.PeerID

	remote *bml.Remote
	stream *client.Stream
	// part is what m.mapped holds, for as long as remote is open. viewed says that the application has had it.
	part   *[]byte
	viewed bool
	// atomics is the lane of the window's nic.
	atomics *amrdma.Remote
	// calls counts those under way. Close waits for them, and remote is closed only after the last.
	calls int
	// oldest and newest are the ends of the list of pending transfers.
	oldest, newest *transfer
	// finished is broadcast when a transfer ends, and during Close when a call does.
	finished progress.Signal

	// tickets has one for each hold that this rank has on the target's lock.
	tickets []uint64
	shared  bool

	puts, updates epoch
	touched       bool
	order
	// failure is why some work was lost. Every later flush returns it.
	failure error
}

// An epoch counts the operations of one kind that have been issued, and that a flush has confirmed.
type epoch struct {
	issued, confirmed uint64
}

func (e *epoch) open() bool { return e.issued != e.confirmed }

// target needs the lock, like all that follows.
func (w *Window) target(rank int) (*target, error) {
	if w.state != open {
		return nil, btl.ErrClosed
	}
	return w.targetOf(rank), nil
}

func (w *Window) targetOf(rank int) *target {
	m := &w.members[rank]
	if m.target == nil {
		m.target = &target{w: w, m: m, rank: rank, peer: w.comm.Members()[rank]}
	}
	return m.target
}

// reach returns a target whose remote is ready for an operation.
func (w *Window) reach(ctx context.Context, rank int) (*target, error) {
	t, err := w.target(rank)
	if err != nil {
		return nil, err
	}
	if t.remote == nil {
		if t.remote, err = w.rank.Process.Unpack(t.peer, t.m.key); err != nil {
			return nil, err
		}
		if t.remote.Mapped != nil {
			t.publish(t.remote.Mapped)
		}
	}
	if err := t.remote.Peer.Err(); err != nil {
		return nil, err
	}
	return t, progress.Err(ctx)
}

// PeerFailed implements core.Resource. A dead rank's pages are still there, but using them is an error.
func (w *Window) PeerFailed(peer btl.PeerID, err error) {
	for i := range w.members {
		if t := w.members[i].target; t != nil && (peer == bml.Everyone || t.peer == peer) {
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

// withdrawTransfers ends those that a failed Close has left pending, as far as the transport allows.
func (t *target) withdrawTransfers() {
	for x := t.oldest; x != nil; {
		newer := x.newer
		if t.remote.Cancel(x) > 0 {
			x.Complete(btl.ErrClosed)
		}
		x = newer
	}
}

func (t *target) close() {
	if t.stream != nil {
		t.stream.Close()
	}
	if t.calls == 0 {
		t.closeLanes()
	}
}

// closeLanes needs t.calls to be zero.
func (t *target) closeLanes() {
	if t.remote != nil {
		t.closeRemote()
	}
	if t.atomics != nil {
		t.atomics.Close()
		t.atomics = nil
	}
}

func (t *target) String() string {
	return fmt.Sprintf("a one-sided operation on %s", t.w.rank.Process.Name(t.peer))
}

// TracePeer implements trace.Peered.
func (t *target) TracePeer() int64 { return int64(t.peer) }

// A call is the completion of the operations that one method starts on a target.
type call struct {
	progress.Counter
	t *target
	// word and bytes receive small results, so that the caller's variables can stay on its stack.
	word  uint64
	bytes [8]byte
}

func (t *target) begin() *call {
	c := t.w.calls.Get()
	c.t = t
	t.calls++
	return c
}

// next announces one more operation, and returns its completion.
func (c *call) next() btl.Completion {
	c.Add(1)
	return &c.Counter
}

// wait waits for the operations. If ctx ends it withdraws what it can and waits for the rest,
// so that no buffer is touched afterwards.
func (c *call) wait(ctx context.Context) error {
	rank := c.t.w.rank
	err := rank.Engine.Await(ctx, &c.Counter, c.t)
	if err != nil {
		c.Add(-c.t.remote.Cancel(&c.Counter) - rank.Updates.Cancel(&c.Counter))
		_ = rank.Engine.Await(context.Background(), &c.Counter, c.t) // fails only if the rank closes, which ends them too
	}
	opErr := c.TakeErr()
	if opErr != nil && errors.Is(opErr, btl.ErrKeyRevoked) {
		c.t.lose(opErr) // the target may have done its part of the last fence before it gave up
	}
	if err == nil {
		return opErr
	}
	return err
}

func (c *call) end() {
	t := c.t
	t.leave()
	if c.Done() {
		t.w.calls.Put(c)
	}
}

// leave ends what counted itself in t.calls.
func (t *target) leave() {
	t.calls--
	if t.w.state != open {
		t.finished.Broadcast()
		if t.w.state == closed {
			t.close()
		}
	}
}

// finish is wait and then end.
func (c *call) finish(ctx context.Context) error {
	defer c.end()
	return c.wait(ctx)
}
