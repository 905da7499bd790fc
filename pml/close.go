package pml

import (
	"errors"
	"fmt"
	"time"

	"github.com/gorun-hpc/mpi/btl"
)

// Closable is set in the id of a communicator's context, and the bit above it is clear. Such a context is opened before
// any peer can send in it. So a message for one that is not open must be for one that has been closed, and no record of
// closed contexts is needed. Any other context is opened by its first use.
const Closable = 1 << 62

func closable(id uint64) bool { return id/Closable == 1 }

const (
	// watchAfter is the longest that a receive waits before its source is asked to report the closing of the context.
	// To ask at once would cost a message, and often a connection, for every pair of ranks that communicate.
	watchAfter = 100 * time.Millisecond
	// watchAfterEach lengthens that to so much for each rank on a CPU. Waiting ranks wake to look, and hundreds of them
	// would otherwise leave no time for the one that they wait for.
	watchAfterEach = 10 * time.Millisecond
	// keptFailures is how many revoked contexts are kept after Close, to give the cause to peers that have not heard
	// it.
	keptFailures = 256
)

// closing is what a context knows about closing, here and at its peers.
type closing struct {
	closed bool
	// sweepDue says that the next sweep will look at the context's receives.
	sweepDue bool
	// watchers are the peers to tell when the context closes here. watched are those that have been asked to tell us.
	watchers []btl.PeerID
	watched  map[btl.PeerID]bool
	// closedBy has the error for each peer that is known to have closed the context.
	closedBy map[btl.PeerID]error
}

// Close fails all unmatched requests and all later calls with btl.ErrClosed. The peers' sends to this process fail in
// the same way, and so do their receives from it once they have taken what it sent before.
func (c *Context) Close() {
	if c.closed {
		return
	}
	l := c.layer
	c.closed, c.revoked = true, nil
	c.Revoke(0, btl.ErrClosed)
	for _, peer := range c.watchers {
		c.reportClosed(peer)
	}
	c.matcher, c.checker, c.closing = matcher{}, nil, closing{closed: true, sweepDue: true}
	l.last = nil
	l.retireRelay(c.id)
	if c.failure == nil {
		delete(l.contexts, c.id)
		return
	}
	l.failed.Push(c.id)
	if l.failed.Len() > keptFailures {
		delete(l.contexts, l.failed.Pop())
	}
}

// CloseUnnamed closes a context unless it has been given a Name.
func (l *Layer) CloseUnnamed(id uint64) {
	if c := l.contexts[id]; c != nil && c.Name == "" {
		c.Close()
	}
}

// Closed reports whether Close has been called.
func (c *Context) Closed() bool { return c.closed }

// Finish records that the application has ended, which the peers then give as the reason why its contexts are closed.
// From now on Close leaves pending sends to be received, because the process keeps serving until all have finished.
func (l *Layer) Finish() { l.finished = true }

// reportClosed tells a peer that the context is closed. The notice follows all of this process's messages in the
// context, so the peer knows that no more will come.
func (c *Context) reportClosed(to btl.PeerID) {
	if c.failure != nil {
		c.RevokeAt(to, c.failedFrom, c.failure) // the better reason, which the peer may not have heard
	}
	notice := control{kind: closed, to: c.id}
	if c.layer.finished {
		notice.kind = closedByFinish
	}
	c.layer.control(to, notice)
}

// A peerClosedError says that a peer has closed a context.
type peerClosedError struct {
	peer     string
	finished bool
}

func (e *peerClosedError) Error() string {
	if e.finished {
		return fmt.Sprintf("%s has finished: it has returned from its main function or closed the world", e.peer)
	}
	return fmt.Sprintf("%s has closed the communicator", e.peer)
}

func (e *peerClosedError) Is(target error) bool { return target == btl.ErrClosed }

// ClosedByPeer reports whether err says that a peer has closed a context.
func ClosedByPeer(err error) bool {
	_, ok := errors.AsType[*peerClosedError](err)
	return ok
}

func (l *Layer) handleClosed(from btl.PeerID, notice *control) {
	c := l.contexts[notice.to]
	if c == nil || c.closed || c.closedBy[from] != nil {
		return
	}
	if c.closedBy == nil {
		c.closedBy = map[btl.PeerID]error{}
	}
	err := &peerClosedError{l.process.Name(from), notice.kind == closedByFinish}
	c.closedBy[from] = err
	c.failReceives(func(r *Request) bool { return r.peer == from }, err)
}

func (l *Layer) handleWatch(from btl.PeerID, id uint64) {
	if c := l.contextFor(id); c.closed {
		c.reportClosed(from)
	} else {
		c.watchers = append(c.watchers, from)
	}
}

// ClosedBy returns the error that says that a peer has closed the context, or nil if it is not known to have.
func (c *Context) ClosedBy(peer btl.PeerID) error {
	if c.closedBy == nil {
		return nil
	}
	return c.closedBy[peer]
}

// Watch asks a peer, once, to report when it has closed the context.
func (c *Context) Watch(peer btl.PeerID) {
	if !closable(c.id) || peer == NoPeer || peer == c.layer.process.Self || c.watched[peer] {
		return
	}
	if c.watched == nil {
		c.watched = map[btl.PeerID]bool{}
	}
	c.watched[peer] = true
	c.layer.control(peer, control{kind: watch, to: c.id})
}

// ScheduleSweep makes sure that a sweep will look at the context's receives, and call its checker.
func (c *Context) ScheduleSweep() {
	if !c.sweepDue {
		c.enlist()
	}
}

func (c *Context) enlist() {
	l := c.layer
	if l.stopped {
		return
	}
	c.sweepDue = true
	if !closable(c.id) {
		return
	}
	if len(l.toSweep) == 0 {
		l.sweeper.Reset(max(watchAfter, time.Duration(l.process.RanksPerCPU())*watchAfterEach))
	}
	l.toSweep = append(l.toSweep, c.id)
}

// sweep runs on a timer, and watches the source of each receive that is still waiting. It takes the lock.
func (l *Layer) sweep() {
	l.process.Engine.Lock()
	defer l.process.Engine.Unlock()
	ids := l.toSweep
	l.toSweep = nil
	for _, id := range ids {
		c := l.contexts[id]
		if c == nil || c.closed || l.stopped {
			continue
		}
		c.sweepDue = false
		for _, peer := range c.unwatched() {
			c.Watch(peer)
		}
		if c.checker != nil {
			c.checker.Sweep()
		}
	}
	if l.toSweep == nil {
		l.toSweep = ids[:0]
	}
}

func (c *Context) unwatched() (peers []btl.PeerID) {
	for r := range c.allPosted {
		if r.peer != NoPeer && !c.watched[r.peer] {
			peers = append(peers, r.peer)
		}
	}
	return peers
}
