package coll

import (
	"errors"

	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/pml"
)

const (
	// turnBytes bounds what a call copies or combines in one turn, so that other goroutines get the lock and other traffic
	// is served.
	turnBytes = 256 << 10
	// inlineScratch is the size of the scratch memory inside a Call, which saves small collectives a trip to the pool.
	inlineScratch = 256
	// minStream is the least that is worth the fence of a copy past the caches.
	minStream = 4 << 10
	// nobody is the value of execution.awaited when the call does not wait for the board.
	nobody = -1
)

// execution is how far a call has got with its schedule.
type execution struct {
	// launched says that the schedule is complete, and has been neither finished nor given up.
	launched bool
	// next is the step to take, and done how many of its bytes or members are behind it.
	next, done int
	// budget is how many more bytes this turn may copy or combine.
	budget int
	// awaited is the member of the host that holds the step up.
	awaited int
	// pending holds the transfers under way, from collected on.
	pending   []transfer
	collected int
	// unpushed says that a message has been sent in this turn.
	unpushed bool

	exposure
	// staging is nil unless a buffer is on a device.
	staging *staging

	inline   [inlineScratch / 8]uint64
	borrowed *pool.Buffer
}

type transfer struct {
	request *pml.Request
	// from is the rank that a receive waits for, and size what it must get. Either may be -1.
	from, size int
}

// rewind prepares to run the schedule from its start.
func (c *Call) rewind() { c.next, c.done, c.awaited = 0, 0, nobody }

// findScratch is not called before the call's turn, so that those that wait for theirs hold no memory.
func (c *Call) findScratch() {
	c.freeScratch()
	if c.scratchSize <= inlineScratch {
		c.buffers[scratchBuffer] = raw.Bytes(c.inline[:])
	} else {
		c.borrowed = pool.NewBuffer(c.scratchSize)
		c.buffers[scratchBuffer] = c.borrowed.Bytes
	}
}

func (c *Call) freeScratch() {
	if c.borrowed != nil {
		c.borrowed.Free()
		c.borrowed, c.buffers[scratchBuffer] = nil, nil
	}
}

func (c *Call) bytes(s span) []byte {
	if s.buffer < 0 {
		return c.postAt(s)[s.offset : s.offset+s.size]
	}
	return c.buffers[s.buffer][s.offset : s.offset+s.size]
}

// postAt returns the post that a span lies in, from its start.
func (c *Call) postAt(s span) []byte { return c.board.Data(^s.buffer>>1, uint64(^s.buffer&1)) }

// same reports whether a and b start at one address, and are not empty.
func same(a, b []byte) bool { return len(a) > 0 && len(b) > 0 && &a[0] == &b[0] }

// turn takes what steps it can, and reports whether anything happened. It clears launched once the schedule has ended,
// or the call has failed, and no transfer or copy holds a buffer any more.
func (c *Call) turn() (moved bool) {
	c.Fail(c.Context.Revoked(c.tag))
	next, done, collected := c.next, c.done, c.collected
	for c.budget = turnBytes; c.err == nil && c.takeSteps() && (len(c.pending) == 0 || c.collectTransfers()); moved = true {
		if !c.more {
			c.launched = false
			break
		}
		c.planPass()
	}
	if c.launched {
		c.checkAwaited()
	}
	if c.unpushed {
		c.unpushed = false
		c.Process.Engine.Push()
	}
	if c.board != nil {
		c.board.Show(c.mark)
		c.board.Flush()
	}
	return moved || !c.launched || c.next != next || c.done != done || c.collected != collected
}

// takeSteps reports whether it has reached the end of the schedule.
func (c *Call) takeSteps() bool {
	if c.scratchSize > len(c.buffers[scratchBuffer]) {
		c.findScratch()
	}
	c.awaited = nobody
	for i, steps := c.next, c.steps; i < len(steps); i++ {
		var taken bool
		switch s := &steps[i]; s.action {
		case doCopy:
			if raw.IsWords(s.dst.size) {
				raw.CopyWords(c.bytes(s.dst), c.bytes(s.left))
				continue
			}
			taken = c.compute(s)
		case doCombine:
			taken = !c.userDefined && c.compute(s)
		case doOpen:
			c.board.Open()
			continue
		case doOpenToPost:
			var lagging int
			if lagging, taken = c.board.OpenToPost(s.dst.size); !taken {
				c.awaited = lagging
			} else {
				c.posts.Add(1, s.dst.size)
			}
		case doPost:
			c.board.Post(c.label)
			continue
		case doAwait:
			taken = c.awaitPosts(int(s.peer), int(s.count))
		case doRelease:
			c.board.Release()
			continue
		case doPutMail:
			c.putMail(s)
			continue
		case doTakeMail:
			taken = c.takeMail(s)
		case doCheckMail:
			c.checkMail(s)
			taken = c.err == nil
		case doExpose:
			c.expose(s)
			continue
		case doFetch, doDecline:
			taken = c.fetch(s)
		case doWithdraw:
			c.withdraw()
			continue
		case doSkipIf:
			if c.bytes(s.left)[0] != 0 {
				i++
			}
			continue
		case doSend, doReceive, doReceiveAny:
			c.startTransfer(s)
			taken = c.err == nil
		case doWait:
			taken = c.collectTransfers()
		case doStage:
			c.startCopy(s)
			continue
		case doSettle:
			taken = c.settled(s.peer)
		case doCreateBoard:
			c.Fail(c.createBoard())
			taken = c.err == nil
		case doExportBoard:
			c.Fail(c.exportBoard(c.bytes(s.dst)))
			taken = c.err == nil
		case doImportBoard:
			c.Fail(c.importBoard(c.bytes(s.dst), int(s.peer), c.tag))
			taken = c.board != nil
		case doWithdrawBoard:
			c.endSetup()
			continue
		}
		if !taken {
			c.next = i
			return false
		}
	}
	c.next = len(c.steps)
	return true
}

// compute does as much of a copy or a combination as the budget allows, and reports whether that was the rest.
func (c *Call) compute(s *step) bool {
	if c.budget <= 0 {
		return false
	}
	if c.unpushed && s.dst.size >= minSegment {
		c.unpushed = false
		c.Process.Engine.Push()
	}
	dst, left := c.bytes(s.dst), c.bytes(s.left)
	from, to := c.done, len(dst)
	if to > turnBytes && (!raw.Overlap(dst, left) || s.action == doCombine) {
		to = min(from+turnBytes, to)
	}
	switch {
	case s.action == doCombine:
		c.kernel(dst[from:to], left[from:to], c.bytes(s.right)[from:to])
	case s.dst.buffer < 0:
		c.board.Fill(dst[from:to], left[from:to])
	case &dst[0] == &left[0]:
	case c.outgrowsCache && s.dst.buffer >= recvBuffer && to-from >= minStream && !raw.Overlap(dst, left):
		raw.Stream(dst[from:to], left[from:to])
	default:
		copy(dst[from:to], left[from:to])
	}
	c.budget -= to - from
	c.done = to
	if to < len(dst) {
		return false
	}
	c.done = 0
	return true
}

// awaitPosts reports whether some members have all posted, for this same collective.
func (c *Call) awaitPosts(first, count int) bool {
	l := c.twoLevels
	member := func(i int) int {
		if i += first; i >= len(l.local) {
			return i - len(l.local)
		}
		return i
	}
	for ahead := c.done + 1; c.done < count; c.done++ {
		m := member(c.done)
		if m == l.self {
			continue
		}
		label, ok := c.board.Posted(m)
		if !ok {
			c.awaited = m
			return false
		}
		if label != c.label {
			c.disagreeOnPost(int(l.local[m]), label)
			return false
		}
		if count <= 2 {
			continue
		}
		// Only now, because asking for a cell that has yet to be written would slow its writer.
		for ahead = max(ahead, c.done+2); ahead < min(c.done+fanOut, count); ahead++ {
			c.board.Prefetch(member(ahead))
		}
	}
	c.done = 0
	return true
}

func (c *Call) startTransfer(s *step) {
	peer, t := c.Members[s.peer], transfer{from: int(s.peer), size: -1}
	switch s.action {
	case doSend:
		var err error
		t.request, err = c.Context.Send(peer, c.envelope(), c.bytes(s.dst))
		c.Fail(err)
		t.from, c.unpushed = -1, true
	case doReceive:
		t.request, t.size = c.Context.Receive(peer, c.pattern(t.from), c.bytes(s.dst)), s.dst.size
	default:
		t.request = c.Context.ReceiveInto(peer, c.pattern(t.from), c.allocator)
	}
	if t.request != nil {
		c.pending = append(c.pending, t)
		t.request.Notify((*waker)(c.Group))
	}
}

// A waker is a group in the role of the completion of its transfers, some of which complete outside a poll.
type waker Group

func (w *waker) Complete(error) {
	if !w.advancing {
		w.Process.WakeTasks()
	}
}

// collectTransfers takes the results of the transfers in their order, and reports whether all are done and good.
func (c *Call) collectTransfers() bool {
	for ; c.collected < len(c.pending); c.collected++ {
		t := &c.pending[c.collected]
		if !t.request.Done() {
			return false
		}
		status, err := t.request.Result()
		t.request.Free()
		// This catches the lengths that are not in the signature because only two members know them.
		if t.size >= 0 && status.Size != t.size && (err == nil || errors.Is(err, pml.ErrTruncated)) {
			err = c.wrongLength(t.from, status.Size, t.size)
		}
		if err != nil && c.err == nil {
			c.err = err
			c.collected++
			return false
		}
	}
	c.pending, c.collected = c.pending[:0], 0
	return c.err == nil
}

// checkAwaited ends a call that has failed or waits in vain, and otherwise has it looked at again if it goes on waiting.
func (c *Call) checkAwaited() {
	c.Fail(c.Context.Revoked(c.tag))
	if c.awaited != nobody {
		c.Fail(c.Context.ClosedBy(c.Members[c.twoLevels.local[c.awaited]]))
	}
	if c.err != nil {
		c.giveUp()
	} else {
		c.Context.ScheduleSweep()
	}
}

// giveUp cancels the transfers of a call that has failed.
func (c *Call) giveUp() {
	for _, t := range c.pending[c.collected:] {
		t.request.Cancel(c.err)
	}
	c.collectTransfers()
	c.withdraw()
	c.staging.withdraw()
	c.launched = len(c.pending) > 0 || c.revoking > 0 || c.staging.copying()
}
