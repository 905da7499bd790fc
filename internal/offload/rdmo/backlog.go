package rdmo

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/pml"
)

// A request that can be executed when it arrives needs no memory. One that has to wait is queued if the worker's budget
// allows. Otherwise it is handed back: the worker drops it and all that follow, and later asks the initiator, which has
// kept them, to send them again. So no stream ever depends on memory that another holds.

// A backlog is a session's request that cannot go on yet, and those behind it.
type backlog struct {
	queue pool.Queue[queued]
	// queuedBytes is the queue's memory.
	queuedBytes int
	// graced counts the flushes queued beyond the budget since the queue was last empty.
	graced   int
	handback handback
	// firstDropped is the number of the first request that was handed back.
	firstDropped uint16
	// turnIn is the list in whose turns the session stands.
	turnIn *waitList
}

type queued struct {
	*pool.Buffer
	record  *pml.Incoming
	arrival uint64
}

type handback uint8

const (
	accepting handback = iota
	// dropping waits until the session can go on, and invited for the initiator to send again.
	dropping
	invited
)

const (
	// entryCost is added to a request's bytes for its place in the queue.
	entryCost = 64
	// recordCost is added for what is kept of a large append's RTS.
	recordCost = 128 + btl.MaxTransportKey
	// A session's first request is always queued if it is no larger than smallRequest. A large append must be, because
	// it claims its log while it waits.
	smallRequest = 64
	// An initiator that cannot send again may have flushGrace flushes queued beyond the budget, so that it gets their
	// answers in order even after its other requests were refused.
	flushGrace = 1 << 10
)

func queuedCost(msg []byte, record *pml.Incoming) int {
	cost := pool.BufferCost(len(msg)) + entryCost
	if record != nil {
		cost += recordCost
	}
	return cost
}

// postpone queues, hands back or refuses a request that has to wait.
func (s *session) postpone(req *request, msg []byte) {
	held, numbered := s.queuedBytes, req.Flags&wire.Numbered != 0
	if numbered { // counting both shares the budget among clients, and each client's part among its initiators
		held += s.p.queuedFor[s.client]
	}
	fits := s.p.Budget.Allows(queuedCost(msg, req.record), held) || s.queue.Len() == 0 && len(msg) <= smallRequest
	if !fits && !numbered && req.Op == wire.Flush && len(msg) <= smallRequest && s.graced < flushGrace {
		s.graced++
		fits = true
	}
	switch {
	case fits, numbered && s.takeTurn():
		s.queue.Push(queued{pool.Clone(msg), req.record, s.p.clock})
		s.charge(queuedCost(msg, req.record))
	case numbered:
		s.handback, s.firstDropped = dropping, req.Number
		req.handBack()
	default:
		if s.queue.Len() == 0 {
			s.stopWaiting()
		}
		s.conclude(req, wire.ErrBusy)
	}
}

// takeTurn reports whether the session may queue its first request beyond the budget. The waiters for one thing may do
// so one at a time, oldest first. Otherwise others could take what a session was waiting for whenever its request was
// on its way back.
func (s *session) takeTurn() bool {
	w := s.waitingIn
	if w == nil || s.queue.Len() > 0 {
		return false
	}
	if s.turnIn != w {
		s.endTurn()
		s.turnIn = w
		w.turns.Push(s)
	}
	return *w.turns.Front() == s
}

func (s *session) endTurn() {
	if w := s.turnIn; w != nil {
		s.turnIn = nil
		remove(&w.turns, s)
	}
}

func remove(list *pool.Queue[*session], s *session) {
	if *list.Front() == s {
		list.Pop()
	} else {
		list.DeleteFunc(func(other *session) bool { return other == s })
	}
}

func (s *session) charge(n int) {
	s.queuedBytes += n
	s.p.Budget.Add(n)
	if s.p.queuedFor[s.client] += n; s.p.queuedFor[s.client] == 0 {
		delete(s.p.queuedFor, s.client)
	}
}

// resume has the session's queue tried again when the plugin is next left.
func (s *session) resume() {
	if !s.resumable {
		s.resumable = true
		s.p.resumable.Push(s)
	}
}

func (s *session) drain() {
	s.resumable = false
	for s.queue.Len() > 0 {
		first := s.queue.Front()
		req := request{record: first.record}
		_ = req.Parse(first.Bytes) // it was checked on arrival
		if !s.execute(&req, first.arrival) {
			return
		}
		s.dequeue()
	}
	if s.handback == dropping {
		s.leaveList()
		s.handback, s.toldNoRoom = invited, false
		s.reply(wire.Reply{Kind: wire.SendAgain, ID: uint64(s.firstDropped)})
	}
	s.freeIfEmpty()
}

func (s *session) dequeue() {
	first := s.queue.Pop()
	s.charge(-queuedCost(first.Bytes, first.record))
	first.Free()
	if s.queue.Len() == 0 {
		s.graced = 0
	}
}

// abandon drops what a lost initiator had queued.
func (s *session) abandon() {
	for s.queue.Len() > 0 {
		if record := s.queue.Front().record; record != nil {
			record.Close()
		}
		s.dequeue()
	}
	s.handback = accepting
	s.letGo()
	s.stopWaiting()
	s.resume()
}

// A waitList holds the sessions that wait for the same thing, oldest first.
type waitList struct {
	pool.Queue[*session]
	// turns holds those whose first request found no memory, until it has been executed.
	turns pool.Queue[*session]
}

func (w *waitList) add(s *session) {
	if s.waitingIn != w {
		s.leaveList()
		s.waitingIn = w
		w.Push(s)
	}
}

// resume has the first n sessions try again.
func (w *waitList) resume(n int) {
	for range min(n, w.Len()) {
		s := w.Pop()
		s.waitingIn, s.wantsRoom = nil, false
		s.resume()
	}
}

func (s *session) leaveList() {
	if w := s.waitingIn; w != nil {
		s.waitingIn, s.wantsRoom = nil, false
		remove(&w.Queue, s)
	}
}

// stopWaiting ends the session's claims, once its first request has been dealt with.
func (s *session) stopWaiting() {
	s.leaveList()
	s.endTurn()
	s.toldNoRoom = false
	if l := s.owned; l != nil {
		l.owner, s.owned = nil, nil
		l.changed()
	}
}
