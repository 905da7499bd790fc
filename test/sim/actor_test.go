package sim

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing/synctest"
)

// An actor is a goroutine of a disrupted job. Outside the library only one runs at a
// time, while all else is blocked, so it may look at any rank's memory and records.
type actor struct {
	*member
	// turn is closed when the actor is to stop.
	turn  chan struct{}
	state actorState
	doing string

	// cancel ends the context of the call under way, which is on the object on.
	cancel context.CancelFunc
	on     *object
	peer   int
	// mayHang, if not nil, reports whether the call's counterpart has failed for good, so that it may wait for ever.
	mayHang func() bool
	// cancelled says that the latest call's context has ended.
	cancelled bool
}

type actorState uint8

const (
	running actorState = iota
	betweenCalls
	calling
	returned
	ended
)

func (m *member) newActor() *actor {
	a := &actor{member: m, turn: make(chan struct{})}
	m.actors = append(m.actors, a)
	return a
}

// await blocks in a state until the driver resumes the actor.
func (a *actor) await(state actorState) {
	a.state = state
	if _, open := <-a.turn; !open {
		runtime.Goexit()
	}
}

func (a *actor) resume() {
	a.state = running
	a.turn <- struct{}{}
	synctest.Wait()
}

// next waits until the driver lets the actor make a call. peer may be collective.
func (a *actor) next(what string, on *object, peer int) {
	a.doing, a.on, a.peer = fmt.Sprintf("%s on %s with peer %d", what, on.name, peer), on, peer
	a.await(betweenCalls)
}

// call makes the call that next has announced, and fails the test if it returns an error without a reason.
func (a *actor) call(f func(context.Context) error) error {
	var cancellable context.Context
	cancellable, a.cancel = context.WithCancel(ctx)
	defer a.cancel()
	a.state, a.cancelled = calling, false
	if a.mayCancel() && a.random.IntN(25) == 0 {
		a.interrupt()
	}
	err := f(cancellable)
	a.await(returned)
	a.note("rank %d, %s: %v", a.id, a.doing, err)
	if err != nil && !onlyFull(err) && !a.mayFail(err) {
		a.failf("%v", err)
	}
	return err
}

// retry repeats a call for as long as it is cancelled, unless that is because it would wait for ever.
func (a *actor) retry(what string, on *object, peer int, f func(context.Context) error) error {
	for {
		a.next(what, on, peer)
		err := a.call(f)
		if !a.cancelled || !errors.Is(err, context.Canceled) || a.hangsLegally() {
			return err
		}
	}
}

func (a *actor) hangsLegally() bool { return a.mayHang != nil && a.mayHang() }

func (a *actor) mayCancel() bool { return a.peer != collective || a.on.fragile }

func (a *actor) interrupt() {
	a.note("rank %d is cancelled: %s", a.id, a.doing)
	a.cancelled = true
	a.on.broken = a.on.broken || a.peer == collective
	a.cancel()
}

func (a *actor) mayFail(err error) bool {
	switch o := a.on; {
	case a.cancelled && errors.Is(err, context.Canceled), o.closing[a.id], a.died && a.victim == a.ranks:
		return true
	case a.peer == collective:
		return o.broken || a.died || slices.Contains(o.closing, true)
	case a.peer == everyone:
		return a.died || slices.Contains(o.closing, true)
	case !a.members[a.peer].ready && (a.parent.broken || a.died): // its constructor may be failing
		return true
	default:
		return o.closing[a.peer] || a.died && a.peer == a.victim
	}
}

func (a *actor) failf(format string, args ...any) {
	a.t.Errorf("rank %d, %s: %s", a.id, a.doing, fmt.Sprintf(format, args...))
	runtime.Goexit()
}

// poison is what a buffer holds once it is the caller's again. It is larger than any
// stamp, so that it also shows at the target if the library reads the buffer too late.
const poison = 1 << 50

// A loan is a buffer that a call had, and that must stay poisoned.
type loan struct {
	buf []int
	to  string
}

// reclaim returns what buf holds and poisons it. It must follow the library's return at once.
func (a *actor) reclaim(buf []int) []int {
	held := slices.Clone(buf)
	for i := range buf {
		buf[i] = poison
	}
	a.loansMutex.Lock()
	defer a.loansMutex.Unlock()
	a.loans = append(a.loans, loan{buf, a.doing})
	return held
}

func (m *member) checkLoans() {
	for _, l := range m.loans {
		if i := slices.IndexFunc(l.buf, func(v int) bool { return v != poison }); i >= 0 {
			m.t.Errorf("rank %d, %s: element %d of the buffer became %d after the call had returned", m.id, l.to, i, l.buf[i])
		}
	}
}
