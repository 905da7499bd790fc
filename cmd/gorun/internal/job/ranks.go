package job

import (
	"fmt"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/boot/audit"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A rank is what gorun knows of one rank.
type rank struct {
	number int
	host   *host
	// pid is that of its program, or 0 while that is not known.
	pid int
	// joined and finished say that the rank has called Exchange, and Audit or Finish.
	joined, finished bool
	// atFinish says that the rank counts as arrived at the final barrier, because it has called Finish or failed.
	atFinish bool
	// leaving is when the first sign of the rank's end arrived.
	leaving time.Time
	// status says how the process ended. It is empty while that runs.
	status string
	// gone says that the process has ended or hung up, and announced that the other ranks have been told.
	gone, announced bool
	// troubleSeen is the worst trouble with other processes that its errors have shown it.
	troubleSeen boot.Trouble
	fault       *fault
	evicted     bool
}

// barriers is the state of Exchange and Finish, the two calls in which all ranks wait for each other.
type barriers struct {
	entries          []directory.Entry
	joined, atFinish int
	// absent lists the ranks that exited with status 0 without joining.
	absent []*rank
	// broken says that a rank has failed, so the addresses would be of no use.
	broken bool
	// incomplete says that Incomplete has been sent.
	incomplete bool
	// released says that Finished has been sent.
	released bool
	judge    audit.Judge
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
		r.pid = m.Pid
		j.join(r, m.Entry)
	case audit.Report:
		r.finished = true
		if verdict, ok := j.barriers.judge.Hear(m); ok {
			j.sendAll(proto.Broadcast{Message: verdict})
		}
	case boot.Finishing:
		r.finished = true
		j.countAtFinish(r)
	case boot.Failure:
		j.aborted(r, m)
	case boot.Loss:
		j.lossReported(r, m)
	case boot.TroubleSeen:
		r.troubleSeen = max(r.troubleSeen, m.Trouble)
	case boot.Description:
		j.described(r, m)
	case boot.Warning:
		if m.OfHost {
			j.warnOfHost(r.host, m.Text)
		} else {
			j.warn(m.Text)
		}
	case boot.Sample:
		j.sampled(r.host, r.number, m.Sample)
	case boot.Counters:
		j.tally.addRank(r.number, m.Report)
	}
}

func (j *job) join(r *rank, entry directory.Entry) {
	r.joined = true
	j.barriers.entries[r.number] = entry
	j.barriers.joined++
	j.failAbsent()
	if j.barriers.joined == len(j.ranks) && !j.barriers.broken {
		j.sendAll(proto.Directory{Packed: directory.Compress(directory.NewTable(j.barriers.entries))})
	}
}

// failAbsent fails the ranks that left without joining, once another waits for them.
func (j *job) failAbsent() {
	if j.barriers.joined == 0 {
		return
	}
	for _, r := range j.barriers.absent {
		j.fail(r, proto.StatusFailed, "ended without completing Init, in which other ranks wait for it")
	}
	j.barriers.absent = nil
}

// expectNoMore tells the agents, once, that not every rank will join.
func (j *job) expectNoMore() {
	if !j.barriers.incomplete && j.barriers.joined < len(j.ranks) {
		j.barriers.incomplete = true
		j.sendAll(proto.Incomplete{})
	}
}

func (j *job) countAtFinish(r *rank) {
	if r.atFinish {
		return
	}
	r.atFinish = true
	if j.barriers.judge.Dismiss() {
		j.sendAll(proto.Broadcast{Message: audit.Verdict{}})
	}
	j.barriers.atFinish++
	j.release()
}

// release ends the final barrier once all ranks have arrived, and no report of a lost link is open that could still
// fail the job.
func (j *job) release() {
	terminated := j.failing && j.ending
	if !j.barriers.released && !terminated && j.barriers.atFinish == len(j.ranks) && len(j.links.open) == 0 {
		j.barriers.released = true
		j.sendAll(proto.Broadcast{Message: boot.Finished{}})
	}
}

func (j *job) exited(r *rank, exit proto.Exit) {
	r.noticeLeaving()
	r.gone = true
	switch {
	case r.evicted:
		j.failed(r)
	case exit.Terminated:
	case exit.Status.Code != 0:
		j.fail(r, exit.Status.Code, exit.Status.String())
	case !r.joined:
		j.barriers.absent = append(j.barriers.absent, r)
		j.expectNoMore()
		j.failAbsent()
	case !r.finished:
		j.fail(r, proto.StatusFailed, "ended without calling Close")
	default:
		j.countAtFinish(r) // it may have left in the middle of the audit
	}
	j.closeLossReports(r)
	if !exit.StillRunning {
		j.ended(r, exit.Status.String())
	}
}

// ended records the end of a rank's process, and stops the agents after the last.
func (j *job) ended(r *rank, status string) {
	r.status = status
	j.inspected.Ended(trace.RankSource(r.number, r.host.Name), status)
	j.running--
	j.checkDescriptions()
	if j.running == 0 {
		j.sendAll(proto.Stop{})
	}
}

// fail records a rank's failure, unless it has one already, and acts on it.
func (j *job) fail(r *rank, code int, what string) {
	if r.fault != nil {
		return
	}
	r.fault = &fault{ExitError: proto.Errorf(code, "%v %s", r, what), since: r.leaving, after: r.troubleSeen}
	j.record(r.fault)
	j.failed(r)
}

// failed ends the job or, with --keep-going, tells the other ranks.
func (j *job) failed(r *rank) {
	j.barriers.broken = true
	if j.keepGoing {
		if !j.ending && !j.failing {
			j.warn(r.fault.Text + "; the other ranks go on")
		}
		j.announce(r, r.fault.Text)
		j.expectNoMore()
		j.countAtFinish(r)
	} else {
		j.endFor(r)
	}
	j.closeLossReports(r)
}

// endFor ends the job for a rank's failure.
func (j *job) endFor(r *rank) {
	j.failJob()
	// The cause may be a rank that panics or returns an error, and waits for this one in a deferred Close.
	j.countAtFinish(r)
}

// announce tells the other ranks, once, that a rank has ended.
func (j *job) announce(r *rank, cause string) {
	if !r.announced && !j.barriers.released {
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
	r.fault = &fault{ExitError: proto.Errorf(f.Status(), "%v failed: %s", r, f.Reason), since: r.leaving}
	if !f.Predates {
		r.fault.after = max(r.troubleSeen, f.Follows)
	}
	j.record(r.fault)
	j.barriers.broken = true
	j.endFor(r)
	j.closeLossReports(r)
}
