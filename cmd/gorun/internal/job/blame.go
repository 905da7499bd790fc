package job

import (
	"cmp"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot"
)

// causeWait is how long gorun waits for the cause of a secondary failure before it ends the job. The wait needs a
// limit because a rank that has passed an error to its peers may never fail itself. A death gets the blame even if it
// is reported later than this.
const causeWait = time.Second

// A fault is a failure that gorun did not bring about.
type fault struct {
	proto.ExitError
	// since is when its first sign arrived.
	since time.Time
	// after is the worst trouble with other processes that the rank had seen before it failed. The order of arrival
	// cannot tell cause from effect, because ranks notice a death directly and gorun only through an agent.
	after boot.Trouble
}

// culprit returns the failure that is most likely the cause of the others, or nil if there is none. Among equally
// likely ones it takes the earliest.
func culprit(faults []*fault) *fault {
	if len(faults) == 0 {
		return nil
	}
	return slices.MinFunc(faults, func(a, b *fault) int { return cmp.Or(cmp.Compare(a.after, b.after), a.since.Compare(b.since)) })
}

// record adds a failure. If the job was only waiting for a cause and this may be one, it ends the job.
func (j *job) record(f *fault) {
	j.faults = append(j.faults, f)
	switch {
	case f.after == boot.NoTrouble:
		j.causeKnown = true
		if j.failing {
			j.terminate()
		}
	case f.after == boot.PeerError && j.keepGoing:
		// If the rank that passed the error on is still running after causeWait, this failure counts as the cause,
		// whatever happens to that rank later.
		j.after(causeWait, func() {
			if !j.ending && !j.causeKnown {
				f.after, j.causeKnown = boot.NoTrouble, true
			}
		})
	}
}

// failJob ends the job because of a failure. If no cause is known yet, it first waits causeWait for one to be
// reported.
func (j *job) failJob() {
	switch {
	case j.causeKnown:
		j.terminate()
	case !j.failing:
		j.after(causeWait, j.terminate)
	}
	j.failing = true
}

// blamed returns the failure that decides the job's exit status and final message, or nil.
func (j *job) blamed() *fault {
	f := culprit(j.faults)
	if f != nil && f.after == boot.PeerLost && j.links.first != nil {
		// No process died first, so a broken link is the cause. Its other end may have heard of that through a third rank,
		// and exited before it could report the loss or answer for itself.
		return j.brokenLink(j.links.origin())
	}
	return f
}
