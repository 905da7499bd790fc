package progress

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
)

// A Signal is a condition variable under an engine's lock. Its zero value is ready.
type Signal struct {
	generation uint32
	waiters    *waiter
}

// A waiter is a parked goroutine.
type waiter struct {
	engine *Engine
	next   *waiter
	// index is the waiter's place in engine.parked, or -1 once released.
	index   int
	release chan struct{}
	what    fmt.Stringer
	callers [24]uintptr
	depth   int
}

// Broadcast ends every Wait on s.
func (s *Signal) Broadcast() {
	s.generation++
	if s.waiters != nil {
		s.releaseAll()
	}
}

func (s *Signal) releaseAll() {
	for w := s.waiters; w != nil; w = w.next {
		w.engine.unpark(w)
		w.engine.woke = true
		w.release <- struct{}{}
	}
	s.waiters = nil
}

// Wait makes progress until s is broadcast, and then returns nil; or until ctx
// ends or the engine stops. The lock is released meanwhile, so the caller checks
// its condition again. what describes the wait to Waits.
func (e *Engine) Wait(ctx context.Context, s *Signal, what fmt.Stringer) error {
	return e.WaitAmong(ctx, s, what, nil)
}

// WaitAmong is Wait for a caller whose description is too costly to prepare for every wait. If it comes to sleep, all, unless
// that is nil, gives what takes the place of what.
func (e *Engine) WaitAmong(ctx context.Context, s *Signal, what fmt.Stringer, all func() fmt.Stringer) error {
	if e.closed {
		return btl.ErrClosed
	}
	if ctx == nil {
		ctx = newNilContext()
	}
	if e.Trace != nil {
		defer e.Trace.Wait(what).End()
	}
	generation := s.generation
	if e.holding.Load() {
		e.release()
	} else {
		e.src.Push()
	}
	// If s is broadcast all the time, no poll lasts long enough to check ctx, and a caller that loops would never see it
	// end.
	if !Endless(ctx) && s.generation == generation && ctx.Err() != nil {
		return ctx.Err()
	}
	if e.poller != application && s.generation == generation {
		e.poll(ctx, application, s, generation, e.policy.Spin)
	}
	if s.generation != generation {
		return nil
	}
	if all != nil {
		what = all()
	}
	return e.park(ctx, s, what)
}

func (e *Engine) park(ctx context.Context, s *Signal, what fmt.Stringer) error {
	w := e.waiters.Get()
	if w.release == nil {
		w.engine, w.release = e, make(chan struct{}, 1)
	}
	w.what, w.depth = what, runtime.Callers(3, w.callers[:])
	w.next, s.waiters = s.waiters, w
	w.index, e.parked = len(e.parked), append(e.parked, w)

	e.Unlock()
	var err error
	select {
	case <-w.release:
	case <-ctx.Done():
		err = ctx.Err()
	case <-e.quit:
		err = btl.ErrClosed
	}
	e.Lock()

	if w.index >= 0 {
		e.unpark(w)
		at := &s.waiters
		for *at != w {
			at = &(*at).next
		}
		*at = w.next
	} else if err != nil {
		<-w.release
		err = nil
	}
	w.what, w.next = nil, nil
	e.waiters.Put(w)
	return err
}

func (e *Engine) unpark(w *waiter) {
	last := e.parked[len(e.parked)-1]
	e.parked[w.index], last.index = last, w.index
	e.parked, w.index = e.parked[:len(e.parked)-1], -1
}

// A Parked is a goroutine asleep in Wait.
type Parked struct {
	What    string
	Callers []uintptr
}

// Waits lists the goroutines that are asleep in Wait.
func (e *Engine) Waits() []Parked {
	list := make([]Parked, len(e.parked))
	for i, w := range e.parked {
		list[i] = Parked{w.what.String(), slices.Clone(w.callers[:w.depth])}
	}
	return list
}

// Label is a fixed description of a wait.
type Label string

func (l Label) String() string { return string(l) }
