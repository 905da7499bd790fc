package job

import (
	"cmp"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot"
)

// causeWait is how long a job outlives a failure whose cause has not been reported. A rank that has
// passed on an error may or may not fail by it. A death is blamed however late its news comes.
const causeWait = time.Second

// A fault is a failure that gorun did not bring about.
type fault struct {
	proto.ExitError
	// since is when its first sign arrived.
	since time.Time
	// after is the worst that the library had told the rank of others before it failed. Order of
	// arrival cannot tell cause from effect: ranks hear of a death directly, and gorun through an agent.
	after boot.Trouble
}

// culprit returns the earliest of the failures that owe least to others, or nil if there is none.
func culprit(faults []*fault) *fault {
	if len(faults) == 0 {
		return nil
	}
	return slices.MinFunc(faults, func(a, b *fault) int { return cmp.Or(cmp.Compare(a.after, b.after), a.since.Compare(b.since)) })
}

// record adds a failure. One that may be a cause ends a job that was waiting for that.
func (j *job) record(f *fault) {
	j.faults = append(j.faults, f)
	switch {
	case f.after == boot.NoTrouble:
		j.causeKnown = true
		if j.failing {
			j.terminate()
		}
	case f.after == boot.PeerError && j.keepGoing:
		// The rank that passed the error on has outlived it, and its later failure is another matter.
		j.after(causeWait, func() {
			if !j.ending && !j.causeKnown {
				f.after, j.causeKnown = boot.NoTrouble, true
			}
		})
	}
}

// failJob ends the job for a failure. If that follows from another, the other gets time to happen and to be told.
func (j *job) failJob() {
	switch {
	case j.causeKnown:
		j.terminate()
	case !j.failing:
		j.after(causeWait, j.terminate)
	}
	j.failing = true
}

// blamed returns the failure that the job's status and last words are for, or nil.
func (j *job) blamed() *fault {
	f := culprit(j.faults)
	if f != nil && f.after == boot.PeerLost && j.links.firstLoss != nil {
		return j.links.firstLoss // nobody died first
	}
	return f
}
