// Package rank assembles one rank of a job, and holds its communicators. It joins the job through package boot, opens
// the transports through bml, installs pml, rma and the client of the DPU worker on them, and takes all that down
// again. Packages mpi and osc are the typed interfaces above it.
//
// Methods need the rank's lock to be held, unless they say that they take it or need none.
package rank

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/coll/board"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/offload/procedure"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/internal/rank/operror"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/trace"
	"github.com/gorun-hpc/mpi/pml"
)

// A Rank is the whole state of one member of a job. None of it is global, so one process can run many ranks.
type Rank struct {
	Process *bml.Process
	// Engine is Process's, and the lock that guards the rank.
	Engine    *progress.Engine
	Messages  *pml.Layer
	Updates   *rma.Updater
	Sync      *rma.Syncer
	Port      *client.Port
	Logs      *client.Logs
	Initiator *client.Initiator
	// Counting says that even operations that need no lock must take it, to be counted or traced.
	Counting bool
	// Queues is kept up to date by the consumers of the rank's queues.
	Queues trace.QueueLoad

	launcher boot.Launcher
	// gorun is the same as launcher if that is gorun, and otherwise nil.
	gorun boot.Supervisor
	// neighbours is nil unless the rank is unsupervised.
	neighbours *neighbours
	// feed is nil unless the rank is traced or profiled. files is nil unless the rank writes the results itself.
	feed  *trace.Feed
	files *trace.Files
	// worker executes appends and scatters inside this rank, if it has no DPU worker.
	worker *worker.Worker
	// session keeps the host's DPU worker open, if the launcher provides none. Only the host's first rank has one.
	session      *offload.Session
	bell         board.Bell
	world        *Comm
	self         *Comm
	comms        map[*Comm]struct{}
	resources    map[Resource]struct{}
	describers   map[Describer]struct{}
	waits        map[Wait]struct{}
	origins      origins
	ledger       ledger
	losses       losses
	errorHistory errorHistory
	closing      atomic.Bool
	// thaw lets the program declare procedures again.
	thaw func()
}

// A Resource holds memory that must go when the rank closes, if it has not gone before.
type Resource interface {
	// Finish says that the application is done, though the rank still serves others. The lock is held.
	Finish()
	// Discard frees it. The process has closed, and the lock is held.
	Discard()
	// PeerFailed is called like an observer of bml.Process.OnFailure.
	PeerFailed(peer btl.PeerID, err error)
}

// Start joins a job and returns its world. It takes over the launcher, and closes it after a failure.
func Start(ctx context.Context, launcher boot.Launcher, values settings.Values) (*Comm, error) {
	r := &Rank{launcher: launcher, comms: map[*Comm]struct{}{}, resources: map[Resource]struct{}{}, describers: map[Describer]struct{}{}}
	r.waits = map[Wait]struct{}{}
	r.gorun, _ = launcher.(boot.Supervisor)
	r.thaw = procedure.Freeze()
	if err := r.start(ctx, values); err != nil {
		defer r.thaw()
		if r.unsupervised() {
			r.endJob(err) // the others would wait in Init for ever
		} else if launcher.Job().InProcess {
			launcher.Abort(boot.Failure{Reason: err.Error()}) // ahead of the other ranks' errors
		}
		if r.Process != nil {
			err = errors.Join(err, r.Process.Close())
		}
		r.closeWorker()
		_, _ = r.closeFeed(), launcher.Close(nil) // the first error is the one to tell
		return nil, err
	}
	launcher.Watch(r)
	if r.gorun != nil {
		operror.Observe(r.observeError)
	}
	if r.session != nil {
		go r.watchWorker()
	}
	return r.world, nil
}

func (r *Rank) start(ctx context.Context, values settings.Values) (err error) {
	job := r.launcher.Job()
	job.MultiHost = job.MultiHost || ownWorker(job, values) && offload.OffHost(values[settings.DPU])
	r.warnOfMisspelt(job, values)
	if err := r.startFeed(job, values); err != nil {
		return err
	}
	r.Counting, err = values.Bool(settings.Stats)
	if err != nil {
		return err
	}
	if job.Size > 1 && !job.InProcess {
		addSpareP()
	}
	r.Process, err = bml.Open(bml.Config{
		Self: btl.PeerID(job.Rank), Ranks: job.Size, LocalRanks: job.LocalSize, Ancestor: job.Ancestor,
		Host: job.Host, MultiHost: job.MultiHost, InProcess: job.InProcess, Secret: job.Secret, Settings: values,
		Supervised: r.gorun != nil, Warn: r.warnOfHost(job),
	})
	if err != nil {
		return explainPorts(err, job, values)
	}
	r.Engine = r.Process.Engine
	r.Engine.Trace = r.feed.Recorder()
	if r.Engine.Trace != nil {
		r.Engine.Trace.CallName, r.Counting = callName, true
	}
	defer r.beginUnlocked("Init")()
	r.Messages, err = pml.New(r.Process)
	if err != nil {
		return err
	}
	r.ledger.self, r.Messages.Auditor = r.Process.Self, &r.ledger
	r.Updates, r.Sync = rma.NewUpdater(r.Process), rma.NewSyncer(r.Process)
	directory, err := r.exchange(ctx, &job)
	if err != nil {
		return err
	}
	workerID, err := r.placeWorker(job)
	if err != nil {
		return err
	}
	r.Port = client.NewPort(r.Process, workerID)
	r.Logs, r.Initiator = client.NewLogs(r.Port), client.NewInitiator(r.Process, r.Messages)
	r.Process.OnFailure(r.peerFailed)
	r.Process.OnLoss, r.losses.unconfirmed = r.linkLost, map[btl.PeerID]struct{}{}

	members := make([]btl.PeerID, job.Size)
	for i := range members {
		members[i] = btl.PeerID(i)
	}
	r.world = r.NewComm(worldID, "the world", members, job.Rank)
	r.Process.Start(directory)
	return r.meetNeighbours()
}

// Keep registers a resource, so that it is discarded when the rank closes.
func (r *Rank) Keep(res Resource) { r.resources[res] = struct{}{} }

// Forget undoes Keep.
func (r *Rank) Forget(res Resource) { delete(r.resources, res) }

// Supervised reports whether the launcher prints the cause of an Abort. It needs no lock.
func (r *Rank) Supervised() bool { return r.gorun != nil && r.gorun.Connected() }

// Abort has the launcher end the job, and closes this rank. It takes the lock.
func (r *Rank) Abort(code int, cause error) {
	if !r.Supervised() {
		r.SaveTrace() // other launchers kill the rank at once
	}
	r.launcher.Abort(boot.Failure{Code: code, Reason: cause.Error(), Follows: TroubleOf(cause), Predates: r.errorHistory.predates(cause)})
	if !r.closing.Swap(true) {
		_ = r.shutDown() // cause is what matters
	}
}

func (r *Rank) shutDown() error {
	defer r.thaw()
	err := r.Process.Close()
	r.closeWorker()
	r.Engine.Lock()
	for c := range r.comms {
		c.Free()
	}
	for res := range r.resources {
		res.Discard()
	}
	clear(r.resources)
	r.Logs.Close()
	r.bell.Close()
	var report *trace.Stats
	if r.Counting {
		report = r.Report()
	}
	r.Engine.Unlock()
	return errors.Join(err, r.closeFeed(), r.launcher.Close(report))
}

// Report returns the rank's counters so far.
func (r *Rank) Report() *trace.Stats {
	report := &trace.Stats{Issued: r.Process.Issued.Rows(), Flows: r.Process.Issued.Flows(), Stalls: r.Initiator.Stalls()}
	if r.Queues != (trace.QueueLoad{}) {
		report.Queues = r.Queues
		report.Queues.Emitted = r.Initiator.Throttle.Fill()
	}
	if r.worker != nil {
		report.Executed, report.Buffer = r.worker.Executed.Rows(), r.worker.Budget.Fill()
	}
	return report
}
