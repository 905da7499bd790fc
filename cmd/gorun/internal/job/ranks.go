package job

import (
	"fmt"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A rank is what gorun knows of one rank.
type rank struct {
	number int
	host   *host
	// joined and finished say that the rank has called Exchange and Finish.
	joined, finished bool
	// excused says that Finish does not wait for the rank, which has called it or failed.
	excused bool
	// leaving is when the first sign of the rank's end arrived.
	leaving time.Time
	// status says how the process ended. It is empty while that runs.
	status string
	// gone says that the process has ended or hung up, and announced that the other ranks have been told.
	gone, announced bool
	// witnessed is the worst that its errors have told it of other processes.
	witnessed boot.Trouble
	fault     *fault
	evicted   bool
}

// A meeting is the state of the two calls in which all ranks wait for each other.
type meeting struct {
	addresses       [][]byte
	joined, excused int
	// absent lists the ranks that left content, but without joining.
	absent []*rank
	// broken says that a rank has failed, so the addresses would be of no use.
	broken bool
	// released says that Finished has been sent.
	released bool
}

func (r *rank) String() string { return fmt.Sprintf("rank %d on host %s", r.number, r.host.Name) }

func (r *rank) noticeLeaving() {
	if r.leaving.IsZero() {
		r.leaving = time.Now()
	}
}

func (j *job) fromRank(r *rank, m any) {
	switch m := m.(type) {
	case boot.Address:
		j.join(r, m.Data)
	case boot.Finishing:
		r.finished = true
		j.excuse(r)
	case boot.Failure:
		j.aborted(r, m)
	case boot.Loss:
		j.lossReported(r, m)
	case boot.Witnessed:
		r.witnessed = max(r.witnessed, m.Trouble)
	case boot.Description:
		j.described(r, m)
	case boot.Warning:
		j.warn(m.Text)
	case boot.Sample:
		j.sampled(r.host, r.number, m.Sample)
	case boot.Counters:
		j.tally.addRank(r.number, m.Report)
	}
}

func (j *job) join(r *rank, address []byte) {
	r.joined = true
	j.meeting.addresses[r.number] = address
	j.meeting.joined++
	j.failAbsent()
	if j.meeting.joined == len(j.ranks) && !j.meeting.broken {
		j.sendAll(proto.Broadcast{Message: boot.Addresses{All: j.meeting.addresses}})
	}
}

// failAbsent fails the ranks that left without joining, once another waits for them.
func (j *job) failAbsent() {
	if j.meeting.joined == 0 {
		return
	}
	for _, r := range j.meeting.absent {
		j.fail(r, proto.StatusFailed, "ended without completing Init, in which other ranks wait for it")
	}
	j.meeting.absent = nil
}

func (j *job) excuse(r *rank) {
	if r.excused {
		return
	}
	r.excused = true
	j.meeting.excused++
	j.release()
}

// release lets the ranks go once all are excused, and no lost link is left that could fail the job.
func (j *job) release() {
	terminated := j.doomed && j.ending
	if !j.meeting.released && !terminated && j.meeting.excused == len(j.ranks) && len(j.links.open) == 0 {
		j.meeting.released = true
		j.sendAll(proto.Broadcast{Message: boot.Finished{}})
	}
}

func (j *job) exited(r *rank, exit proto.Exit) {
	r.noticeLeaving()
	r.gone = true
	switch {
	case r.evicted:
		j.failed(r)
	case exit.Prompted:
	case exit.Status.Code != 0:
		j.fail(r, exit.Status.Code, exit.Status.String())
	case !r.joined:
		j.meeting.absent = append(j.meeting.absent, r)
		j.failAbsent()
	case !r.finished:
		j.fail(r, proto.StatusFailed, "ended without calling Close")
	}
	j.settleLosses(r)
	if !exit.Lingering {
		j.ended(r, exit.Status.String())
	}
}

// ended records the end of a rank's process, and stops the agents after the last.
func (j *job) ended(r *rank, status string) {
	r.status = status
	j.inspected.Ended(trace.RankSource(r.number, r.host.Name), status)
	j.running--
	j.checkInquiry()
	if j.running == 0 {
		j.sendAll(proto.Stop{})
	}
}

// fail records a rank's failure, unless it has one already, and acts on it.
func (j *job) fail(r *rank, code int, what string) {
	if r.fault != nil {
		return
	}
	r.fault = &fault{Trouble: proto.Troublef(code, "%v %s", r, what), since: r.leaving, after: r.witnessed}
	j.record(r.fault)
	j.failed(r)
}

// failed ends the job or, with --keep-going, tells the other ranks.
func (j *job) failed(r *rank) {
	j.meeting.broken = true
	if j.keepGoing {
		if !j.ending && !j.doomed {
			j.warn(r.fault.Text + "; the other ranks go on")
		}
		j.announce(r, r.fault.Text)
		j.excuse(r)
	} else {
		j.endFor(r)
	}
	j.settleLosses(r)
}

// endFor ends the job for a rank's failure.
func (j *job) endFor(r *rank) {
	j.doom()
	// The cause may be a rank that panics or returns an error, and waits for this one in a deferred Close.
	j.excuse(r)
}

// announce tells the other ranks, once, that a rank has ended.
func (j *job) announce(r *rank, cause string) {
	if !r.announced && !j.meeting.released {
		r.announced = true
		j.sendAll(proto.Broadcast{Message: boot.PeerFailed{Rank: r.number, Cause: cause}})
	}
}

// aborted ends the job at a rank's request, even with --keep-going.
func (j *job) aborted(r *rank, f boot.Failure) {
	j.aborts = append(j.aborts, abort{r, f})
	if r.fault != nil {
		return
	}
	r.noticeLeaving()
	r.fault = &fault{Trouble: proto.Troublef(f.Status(), "%v failed: %s", r, f.Reason), since: r.leaving}
	if !f.Predates {
		r.fault.after = max(r.witnessed, f.Follows)
	}
	j.record(r.fault)
	j.meeting.broken = true
	j.endFor(r)
	j.settleLosses(r)
}
