// Package progress holds the one lock of a process's communication state, and decides who polls the transports, and
// when. Package bml gives it the transports as a Source, and every layer above bml waits through it.
//
// A goroutine that waits does the polling itself, holding that lock, while later waiters park. When it has seen
// nothing for a while it arms the transports and parks too, and a background goroutine serves whatever comes. At any
// time somebody polls, or the transports are armed, or a tick is on its way to arm them.
package progress

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A Source is the transports, seen as one. Its methods are those of btl.Module, but for PollIdle.
type Source interface {
	// Poll may leave out transports that have been idle while others were busy.
	Poll() int
	// PollIdle polls those, if that is worth its cost after a time of quiet on the others.
	PollIdle(quiet time.Duration) int
	Push()
	Arm() bool
	Disarm()
}

// A Batch holds work back in order to send it together.
type Batch interface {
	// Release sends what is held, without waiting.
	Release()
}

// An Engine is the lock and the polling policy of one process endpoint.
// Unless they say otherwise, its methods need the lock held.
type Engine struct {
	mutex
	// holding says that work waits for the next tick.
	holding atomic.Bool
	// missedTick says that a tick came while the lock was held.
	missedTick atomic.Bool

	src    Source
	policy Policy
	poller role
	armed  bool
	closed bool
	// stepping says that a poll is under way, and so that the caller is a handler.
	stepping bool
	// woke says that a parked waiter has been released since the poller last looked.
	woke  bool
	polls uint
	pacer pacer

	batches []Batch
	parked  []*waiter
	waiters pool.Pool[waiter]

	ticker
	kick    chan struct{}
	quit    chan struct{}
	serving sync.WaitGroup

	// Trace is nil unless the job is traced. It is set before any layer is installed.
	Trace *trace.Recorder
	// CPUs, if set before Start, are those to which the background goroutine is bound.
	CPUs []int
}

// role says what kind of goroutine is polling.
type role uint8

const (
	nobody role = iota
	application
	background
)

// New returns an engine that does nothing until Start.
func New(policy Policy) *Engine {
	e := &Engine{
		policy: policy, pacer: pacer{ranksPerCPU: 1}, ticker: ticker{timer: time.NewTimer(time.Hour)},
		kick: make(chan struct{}, 1), quit: make(chan struct{}),
	}
	e.timer.Stop()
	e.init()
	e.cooperative = policy.InProcess || policy.OneP
	return e
}

// Start begins serving src. ranksPerCPU says how many ranks take turns on each of this one's CPUs. Start needs no lock.
func (e *Engine) Start(src Source, ranksPerCPU int) {
	e.src, e.pacer.ranksPerCPU = src, ranksPerCPU
	e.Wake()
	e.serving.Go(e.serve)
}

// Halt ends all polling, so that the caller can close the transports before any Wait returns. Stop has to follow.
func (e *Engine) Halt() { e.closed = true }

// Stop ends all polling and fails every Wait. It is called once, without the lock.
func (e *Engine) Stop() {
	e.Lock()
	e.closed = true
	e.Unlock()
	close(e.quit)
	e.serving.Wait()
	e.timer.Stop()
}

// Wake has the transports polled soon. It needs no lock and never blocks.
func (e *Engine) Wake() {
	select {
	case e.kick <- struct{}{}:
	default:
	}
}

// Push sends every committed message now or, in a handler, when its poll ends.
func (e *Engine) Push() {
	if !e.closed && !e.stepping {
		e.src.Push()
	}
}

// PushSoon has committed messages sent at the next Wait or tick, so that a burst leaves together.
func (e *Engine) PushSoon() {
	if !e.holding.Load() {
		e.startHolding()
	}
}

// Hold has b released, once, at the next Wait or tick.
func (e *Engine) Hold(b Batch) {
	e.batches = append(e.batches, b)
	e.PushSoon()
}

// Release sends what PushSoon and Hold have put off.
func (e *Engine) Release() {
	if e.holding.Load() {
		e.release()
	}
}

func (e *Engine) release() {
	if e.closed {
		return
	}
	for i := 0; i < len(e.batches); i++ {
		e.batches[i].Release()
	}
	clear(e.batches)
	e.batches = e.batches[:0]
	e.holding.Store(false)
	e.src.Push()
}

// Poll makes one round of progress without waiting. In a handler it does nothing.
func (e *Engine) Poll() {
	if !e.closed && !e.stepping {
		e.Release()
		e.step()
		e.stepIdle(0)
	}
}

// MakeWay says that a handler has woken a goroutine, which may need the poller's CPU.
func (e *Engine) MakeWay() { e.woke = true }

// Watch makes sure that the next event is served at once, and not at the next tick. It is for a caller that may go on
// to wait outside the library.
func (e *Engine) Watch() {
	if e.poller == nobody && !e.armed && !e.closed && !e.arm() {
		e.Wake()
	}
}

// WatchSoon is Watch for a caller that will most likely wait soon, and leaves it to the next tick.
func (e *Engine) WatchSoon() {
	if e.poller == nobody {
		e.scheduleTick()
	}
}

// catchUpRounds is enough polls to empty any transport's buffers. The bound keeps a flood from making CatchUp
// endless.
const catchUpRounds = 64

// CatchUp polls until nothing more has arrived. It is not for handlers.
func (e *Engine) CatchUp() {
	for active, i := true, 0; active && i < catchUpRounds && !e.closed; i++ {
		active = e.step()
		active = e.stepIdle(math.MaxInt64) || active
	}
}

// step polls once, sends the replies, and reports whether anything happened.
func (e *Engine) step() bool {
	e.stepping = true
	return e.endStep(e.src.Poll())
}

// stepIdle is step for the transports that it leaves out.
func (e *Engine) stepIdle(quiet time.Duration) bool {
	e.stepping = true
	return e.endStep(e.src.PollIdle(quiet))
}

func (e *Engine) endStep(events int) bool {
	e.stepping = false
	if events > 0 {
		e.src.Push()
	}
	return events > 0
}
