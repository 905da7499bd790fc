// Package core holds a rank's state and its communicators: what package mpi presents and package osc builds on.
package core

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/dpujob"
	"github.com/gorun-hpc/mpi/internal/offload/host"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/internal/pml"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/stats"
	"github.com/gorun-hpc/mpi/internal/update"
	"github.com/gorun-hpc/mpi/internal/winsync"
)

// A Rank is all that one member of a job has. The node's lock guards it.
type Rank struct {
	*bml.Node
	Messages  *pml.Layer
	Updates   *update.Service
	Sync      *winsync.Service
	Port      *host.Port
	Logs      *host.Logs
	Initiator *host.Initiator
	// Counting says that even operations that need no lock must be counted.
	Counting bool

	launcher boot.Launcher
	// worker is the rank's own, with --dpu off.
	worker *worker.Worker
	// session holds the host's worker, on its first rank, where the launcher provides none.
	session *dpujob.Session
	world   *Comm
	comms   map[*Comm]struct{}
	// commsMade counts the communicator ids that this rank has given out.
	commsMade uint64
	resources map[Resource]struct{}
	closing   atomic.Bool
}

// A Resource holds memory that must go when the rank closes, if it has not gone before.
type Resource interface {
	// Discard frees it. The node has closed, and the lock is held.
	Discard()
	// PeerFailed is called like an observer of bml.Node.OnFailure.
	PeerFailed(peer btl.PeerID, err error)
}

// Start joins a job and returns its world. It takes over the launcher, and closes it after a failure.
func Start(ctx context.Context, launcher boot.Launcher, values settings.Values) (*Comm, error) {
	r := &Rank{launcher: launcher, comms: map[*Comm]struct{}{}, resources: map[Resource]struct{}{}}
	if err := r.start(ctx, values); err != nil {
		if r.Node != nil {
			err = errors.Join(err, r.Close())
		}
		r.closeWorker()
		_ = launcher.Close(nil) // the first error is the one to tell
		return nil, err
	}
	launcher.Watch(r)
	if r.session != nil {
		go r.watchWorker()
	}
	return r.world, nil
}

func (r *Rank) start(ctx context.Context, values settings.Values) (err error) {
	job := r.launcher.Job()
	job.MultiHost = job.MultiHost || ownWorker(job, values) && dpujob.OffHost(values[settings.DPU])
	if r.Counting, err = values.Bool(settings.Stats); err != nil {
		return err
	}
	r.Node, err = bml.Open(bml.Config{
		Self: btl.PeerID(job.Rank), Ranks: job.Size, LocalRanks: job.LocalSize,
		Host: job.Host, MultiHost: job.MultiHost, InProcess: job.InProcess, Secret: job.Secret, Settings: values,
	})
	if err != nil {
		return err
	}
	if r.Messages, err = pml.New(r.Node); err != nil {
		return err
	}
	r.Updates, r.Sync = update.New(r.Node), winsync.New(r.Node)
	cards, err := r.exchange(ctx, &job)
	if err != nil {
		return err
	}
	workerID, err := r.placeWorker(job)
	if err != nil {
		return err
	}
	r.Port = host.NewPort(r.Node, workerID)
	r.Logs, r.Initiator = host.NewLogs(r.Port), host.NewInitiator(r.Node, r.Messages)
	r.OnFailure(r.peerFailed)

	members := make([]btl.PeerID, job.Size)
	for i := range members {
		members[i] = btl.PeerID(i)
	}
	r.world = r.NewComm(worldID, "the world", members, job.Rank)
	r.Start(cards)
	return nil
}

// Keep has res discarded when the rank closes, unless Forget comes first.
func (r *Rank) Keep(res Resource) { r.resources[res] = struct{}{} }

// Forget undoes Keep.
func (r *Rank) Forget(res Resource) { delete(r.resources, res) }

// RankFailed implements boot.Observer.
func (r *Rank) RankFailed(rank int, cause error) {
	r.Lock()
	defer r.Unlock()
	r.CatchUp() // its last messages may have arrived
	r.Fail(btl.PeerID(rank), coll.Announced{Err: cause})
	r.Push()
}

// Finish waits until every rank has called it, and then closes this one, even if the wait failed. It takes the lock.
func (r *Rank) Finish(ctx context.Context) error {
	if r.closing.Swap(true) {
		return btl.ErrClosed
	}
	r.Lock()
	r.Release()
	r.Unlock()
	return errors.Join(r.launcher.Finish(ctx), r.shutDown())
}

// Abort has the launcher end the job, and closes this rank. It takes the lock.
func (r *Rank) Abort(code int, cause error) {
	secondary := errors.Is(cause, btl.ErrPeerFailed) || pml.Relayed(cause)
	r.launcher.Abort(boot.Failure{Code: code, Reason: cause.Error(), Secondary: secondary})
	if !r.closing.Swap(true) {
		_ = r.shutDown() // cause is what matters
	}
}

func (r *Rank) shutDown() error {
	err := r.Close()
	r.closeWorker()
	r.Lock()
	for c := range r.comms {
		c.Free()
	}
	for res := range r.resources {
		res.Discard()
	}
	clear(r.resources)
	r.Logs.Close()
	var report *stats.Report
	if r.Counting {
		report = r.Report()
	}
	r.Unlock()
	return errors.Join(err, r.launcher.Close(report))
}

// Report returns the rank's counters so far.
func (r *Rank) Report() *stats.Report {
	report := &stats.Report{Issued: r.Issued.Rows(), Flows: r.Issued.Flows()}
	if r.worker != nil {
		report.Executed = r.worker.Executed.Rows()
	}
	return report
}
