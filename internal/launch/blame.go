package launch

import (
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/internal/launch/proto"
)

const (
	// culpritWait is how long a job outlives a failure that says another caused it.
	culpritWait = time.Second
	// reordering bounds how much later news of a death comes than news of its effects.
	reordering = 250 * time.Millisecond
)

// A fault is a failure that gorun did not bring about.
type fault struct {
	proto.Trouble
	// since is when its first sign arrived.
	since time.Time
	doubt doubt
}

// A doubt says how likely it is that a failure was only a reaction to another.
// Order of arrival cannot tell: ranks hear of a death directly, and gorun through an agent.
type doubt int

const (
	original doubt = iota
	// generic is for the statuses of log.Fatal and panic, the usual answers to a peer's death.
	generic
	secondary
)

func doubtOf(code int) doubt {
	if code == 1 || code == 2 {
		return generic
	}
	return original
}

// culprit returns the failure that came first, or nil if there is none.
// If the job went on after it, much later failures are not its rivals.
func culprit(faults []*fault, wentOn bool) *fault {
	var first *fault
	for _, f := range slices.SortedStableFunc(slices.Values(faults), func(a, b *fault) int { return a.since.Compare(b.since) }) {
		switch {
		case first == nil:
			first = f
		case wentOn && first.doubt != secondary && f.since.Sub(first.since) > reordering:
			return first
		case f.doubt < first.doubt:
			first = f
		}
	}
	return first
}
