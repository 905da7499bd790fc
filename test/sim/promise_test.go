package sim

import (
	"errors"
	"slices"

	"github.com/gorun-hpc/mpi/osc"
)

// A promise is the work whose calls have returned nil on one rank. Whatever synchronises with it must find it done.
type promise struct {
	from int
	// lowest[to] has the latest stamp written to each cell of the origin's stripe.
	lowest [][]int
	// appended[to] and pushed[to] list the records, each of which is its stamp repeated.
	appended, pushed [][]stamped
}

type stamped struct{ stamp, length int }

func newPromise(from, ranks int) promise {
	return promise{from, grid[int](ranks, stripe), make([][]stamped, ranks), make([][]stamped, ranks)}
}

func (p promise) clone() promise {
	return promise{p.from, cloneGrid(p.lowest), slices.Clone(p.appended), slices.Clone(p.pushed)}
}

// onlyFull reports whether an error has nothing to tell but that appends were dropped.
func onlyFull(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !onlyFull(err) })
	}
	if inner := errors.Unwrap(err); inner != nil {
		return onlyFull(inner)
	}
	return errors.Is(err, osc.ErrFull)
}

// forgetDropped takes back the appends to each rank for which err reports a drop.
func (p promise) forgetDropped(err error) {
	switch err := err.(type) { //nolint:errorlint // this walks the tree itself
	case *osc.FullError:
		p.appended[err.Rank] = nil
	case interface{ Unwrap() error }:
		p.forgetDropped(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, err := range err.Unwrap() {
			p.forgetDropped(err)
		}
	}
}

// part returns a rank's part of a window, or nil if the library may have freed it.
func (j *disruption) part(o *object, rank int) []int {
	if !j.borrowed && (o.closing[rank] || !j.living(rank)) {
		return nil
	}
	return o.memory[rank]
}

// checkKept fails the test unless the promised work on an object is done at a rank, or at everyone.
func (a *actor) checkKept(p promise, o *object, at int) {
	a.successes++
	for to := range a.ranks {
		switch part := a.part(o, to); {
		case at != everyone && at != to || p.lowest == nil:
		case o == a.queue:
			for _, r := range p.pushed[to] {
				if n := a.members[to].consumed[r.stamp]; n != r.length {
					a.failf("succeeded, but rank %d has consumed %d of the %d elements that rank %d pushed", to, n, r.length, p.from)
				}
			}
		case part == nil:
		case o == a.data:
			for i, got := range part[p.from*stripe:][:stripe] {
				if low, high := p.lowest[to][i], a.members[p.from].highest[to][i]; got < low || got > high {
					a.failf("succeeded, but cell %d of rank %d holds %d on rank %d, want %d to %d", i, p.from, got, to, low, high)
				}
			}
		// Only its origin hears that a record was dropped.
		case p.from == a.id || a.logSize == roomyLog:
			for _, r := range p.appended[to] {
				if i := slices.Index(part, r.stamp); i < 0 || i+r.length > len(part) || part[i+r.length-1] != r.stamp {
					a.failf("succeeded, but rank %d lacks record %d of rank %d", to, r.stamp, p.from)
				}
			}
		}
	}
}

// promised returns what a call that synchronises on an object must complete, if it begins now.
func (a *actor) promised(o *object) promise {
	p := a.issued.clone()
	// A drop is reported to the flushes under way. Another goroutine's call on all ranks may hold one, and wait for the rest.
	holdsDrop := func(b *actor) bool {
		return b.state == calling && b.on == o && (b.peer == everyone || b.peer == collective)
	}
	if a.logSize < roomyLog && slices.ContainsFunc(a.actors, holdsDrop) {
		clear(p.appended)
	}
	return p
}

// together makes a collective call that completes every rank's work on an object. calls has each rank's that match it.
func (a *actor) together(o *object, calls [][]promise, call func() error) {
	number := len(calls[a.id])
	calls[a.id] = append(calls[a.id], a.promised(o))
	err := call()
	a.issued.forgetDropped(err)
	if err != nil {
		return
	}
	for rank, entered := range calls {
		if len(entered) <= number {
			a.failf("succeeded before rank %d had called it", rank)
		}
		a.checkKept(entered[number], o, everyone)
	}
}
