// Package boot connects a rank to its launcher, which tells the rank who it is, carries the one exchange of addresses,
// and ends the job. Package rank above it sees only the Launcher interface. Below it, control talks to gorun's agent,
// and pmi and pmix talk to other launchers.
package boot

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/boot/audit"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// Job is what a rank knows before it has talked to any other.
type Job struct {
	Rank, Size int
	// LocalSize counts the ranks on this host, and LocalRank numbers them.
	LocalRank, LocalSize int
	// Host is equal on exactly those ranks that may share memory.
	Host string
	// MultiHost says that the job has more than one host.
	MultiHost bool
	// Secret admits its holders to the job's transports.
	Secret [32]byte
	// Worker is the address of the shard of this host's DPU worker that serves the rank, or nil if the launcher
	// provides none.
	Worker []byte
	// InProcess says that the other ranks are goroutines of this process.
	InProcess bool
	// Ancestor is the id of a process from which this host's ranks and worker descend, or 0 if none is known.
	Ancestor int
	// Inspect says what the launcher, which is then a Supervisor, collects.
	Inspect trace.Wants
}

// A Launcher is a rank's line to the program that started the job.
// Its methods are safe from any goroutine.
type Launcher interface {
	Job() Job
	// Exchange publishes this rank's entry, and returns once every rank has. It is called once.
	Exchange(ctx context.Context, entry directory.Entry) (*directory.Directory, error)
	// Watch has the launcher's events delivered to o, earlier ones included.
	Watch(o Observer)
	// Audit hands in the rank's report for one round of the audit, which precedes Finish, and returns the round's verdict.
	// That is the zero Verdict once a rank has failed, or has gone on to Finish.
	Audit(ctx context.Context, r audit.Report) (audit.Verdict, error)
	// Finish returns once every rank has called it or failed. Until then the rank keeps serving its transports,
	// because its peers may still need it.
	Finish(ctx context.Context) error
	// Lost reports that a transport has lost a peer, which may be alive. It does not block.
	// A launcher that sends events then announces the peer's end, or ends this rank or the job.
	Lost(peer int, cause error)
	// Abort asks the launcher to end the whole job.
	Abort(f Failure)
	// Close hands over the rank's counters, if it kept any, and hangs up.
	Close(report *trace.Stats) error
}

// A Supervisor is a launcher that speaks to the user for the whole job, as gorun does.
type Supervisor interface {
	// Warn has a warning printed, once however many ranks have it.
	Warn(text string)
	// WarnOfHost is Warn for a trouble of the rank's host. Only one is printed for a host, with its name.
	WarnOfHost(text string)
	// ReportTrouble tells the launcher that the application is about to get an error that another process caused. The
	// launcher needs that to blame the right rank.
	ReportTrouble(t Trouble)
	// Connected reports whether the launcher would still print the reason of an Abort.
	Connected() bool
	// Attach gives the launcher a feed, whose samples it acknowledges and which it flushes before it ends the rank.
	Attach(feed *trace.Feed)
	// Deliver hands over one of that feed's samples.
	Deliver(s trace.Sample)
	// Flush waits, briefly, until all so far has left this process.
	Flush()
}

// An Observer receives a launcher's events, on the launcher's goroutine.
type Observer interface {
	// RankFailed reports the end of a rank that had not finished, or that another has lost.
	// A number from the job's size upwards is a shard of a lost host's worker.
	// In one process, an evicted rank is told of itself.
	RankFailed(rank int, cause error)
	// Describe says, one item a line, what the rank is waiting for.
	Describe() string
}

// A Failure is a rank's reason for ending the job.
type Failure struct {
	// Code is the exit status that the job should have.
	Code   int
	Reason string
	// Follows says whether Reason was caused by another process, whose failure the launcher should then report
	// instead.
	Follows Trouble
	// Predates says that Reason is older than any trouble that the rank has seen.
	Predates bool
}

// A Trouble says how far an error was caused by other processes. The higher it is, the less likely it is that a rank
// that fails after such an error was the first to fail.
type Trouble int

// The kinds of trouble.
const (
	NoTrouble Trouble = iota
	// PeerError is another rank's error, or its closing of a communicator. That rank may keep running.
	PeerError
	// PeerLost is the end of another process, or of the link to it.
	PeerLost
)

// Status returns Code, or 1 if that would not survive as the exit status of a failure.
func (f Failure) Status() int {
	if f.Code < 1 || f.Code > 255 {
		return 1
	}
	return f.Code
}
