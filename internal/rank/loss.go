package rank

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/coll"
)

// losses holds the peers that a transport has lost, and that may yet be alive.
//
// Only the launcher can tell a death from a broken link. After a broken link gorun ends one of the two processes, so
// each loss is confirmed by a death in the end. Other launchers confirm nothing, and neighbours ends the job.
type losses struct {
	unconfirmed map[btl.PeerID]struct{}
	// failed lists the peers that have been given up, and dead the ranks whose end the launcher has announced.
	failed, dead []btl.PeerID
	// worker is the error for the first loss of a DPU worker that the launcher does not know of, and so will not act
	// on.
	worker error
}

// linkLost is the process's OnLoss.
func (r *Rank) linkLost(peer btl.PeerID, cause error) {
	if int(peer) < r.Process.Ranks || r.gorun != nil && !ownWorker(r.launcher.Job(), r.Process.Settings) {
		r.losses.unconfirmed[peer] = struct{}{}
		r.launcher.Lost(int(peer), cause)
	} else if r.losses.worker == nil {
		// The error must not match ErrPeerFailed, because programs answer that with another Shrink.
		r.losses.worker = fmt.Errorf("leaving ranks out cannot make up for the loss of %s: %s", r.Process.Name(peer), cause.Error())
	}
}

// RankFailed implements boot.Observer.
func (r *Rank) RankFailed(rank int, cause error) {
	r.Engine.Lock()
	defer r.Engine.Unlock()
	r.Engine.CatchUp() // its last messages may have arrived
	r.Process.Fail(btl.PeerID(rank), coll.Announced{Err: cause})
	delete(r.losses.unconfirmed, btl.PeerID(rank))
	r.losses.dead = append(r.losses.dead, btl.PeerID(rank))
	r.Messages.Reroute()
	r.Process.Room.Broadcast()
	r.Engine.Push()
}

// awaitConfirmedLosses waits until every peer that this rank has lost is known to have ended.
func (r *Rank) awaitConfirmedLosses() error {
	for len(r.losses.unconfirmed) > 0 && r.Process.Lost(r.Process.Self) == nil {
		if err := r.Engine.Wait(context.Background(), &r.Process.Room, progress.Label("the launcher's verdict on a lost link")); err != nil {
			return err
		}
	}
	return cmp.Or(r.Process.Lost(r.Process.Self), r.losses.worker)
}

// lostMember returns the error for a member of c that has been given up, or nil.
func (r *Rank) lostMember(c *Comm) error {
	if i := slices.IndexFunc(r.losses.failed, c.Has); i >= 0 {
		return r.Process.Lost(r.losses.failed[i])
	}
	return r.Process.Lost(r.Process.Self)
}

// followDeaths returns a coll.Census's NewDeaths.
func (c *Comm) followDeaths() func() []int {
	seen := 0
	return func() (ranks []int) {
		for dead := c.rank.losses.dead; seen < len(dead); seen++ {
			if rank, found := c.rankOf(dead[seen]); found && rank != c.Rank() {
				ranks = append(ranks, rank)
			}
		}
		return ranks
	}
}
