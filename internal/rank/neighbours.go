package rank

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/pml"
)

const (
	// neighboursContext is the pml context of the last barrier. No communicator has this id.
	neighboursContext = 1 << 61
	// launcherGrace is the time that a launcher gets to notice a death and end the job itself, with the dead rank's
	// status.
	launcherGrace = time.Second
)

// neighbours does two of gorun's tasks under other launchers, which cannot be relied on for them. It ends the job when
// a rank is lost, and it waits without a time limit for all ranks to finish. Each rank stays connected to its parent
// and children in a binary tree, so a rank's death is noticed even if it never sent a message.
type neighbours struct {
	rank     *Rank
	messages *pml.Context
	// parent has one element, except at the root.
	parent, children []btl.PeerID
	linkTimeout      time.Duration
	// leaving says that all ranks have finished, so that any of them may hang up.
	leaving bool
	// abortTimer is started at the first loss, and ends the job unless this rank has closed by then.
	abortTimer *time.Timer
	ending     sync.Once
}

// unsupervised reports whether there are other ranks, and a launcher that may overlook their end.
func (r *Rank) unsupervised() bool {
	job := r.launcher.Job()
	return r.gorun == nil && !job.InProcess && job.Size > 1
}

// meetNeighbours connects an unsupervised rank to its neighbours. It takes the lock.
func (r *Rank) meetNeighbours() (err error) {
	if !r.unsupervised() {
		return nil
	}
	r.Engine.Lock()
	defer r.Engine.Unlock()
	n := &neighbours{rank: r, messages: r.Messages.Context(neighboursContext)}
	n.messages.Name = "the closing of the world"
	n.linkTimeout, err = r.Process.Settings.Duration(settings.LinkTimeout, settings.DefaultLinkTimeout)
	if err != nil {
		return err
	}
	parent, children := treeOf(r.Process.Self, btl.PeerID(r.Process.Ranks))
	unreachable := func(peer btl.PeerID) bool { return errors.Is(r.Process.Peer(peer).Err(), btl.ErrUnreachable) }
	n.parent, n.children = slices.DeleteFunc(parent, unreachable), slices.DeleteFunc(children, unreachable)
	r.neighbours = n
	if !r.Process.Shares(r.Process.Address(), r.Process.JobReach()) {
		// The tree is in pieces, so this rank may enter the launcher's last barrier, where it can fetch no address, and
		// then have to answer another.
		for peer := range btl.PeerID(r.Process.Ranks) {
			if r.Process.SharesHost(peer) {
				r.Process.AddressOf(peer)
			}
		}
	}
	r.Process.OnFailure(n.lost)
	for _, peer := range slices.Concat(n.parent, n.children) {
		n.messages.SendSignature(peer, pml.Envelope{}, 0) // some transports connect only for a message
		if err := r.Process.Lost(peer); err != nil {
			n.lost(peer, err)
		}
	}
	r.Engine.Push()
	return nil
}

// treeOf places a rank in a tree whose every subtree is a range of ranks, so that most edges stay within a host.
func treeOf(rank, size btl.PeerID) (parent, children []btl.PeerID) {
	for root, end := btl.PeerID(0), size; ; {
		left, right := root+1, root+1+(end-root)/2
		if root == rank {
			return parent, slices.DeleteFunc([]btl.PeerID{left, right}, func(child btl.PeerID) bool { return child >= end })
		}
		parent = []btl.PeerID{root}
		if rank < right {
			root, end = left, right
		} else {
			root = right
		}
	}
}

func (n *neighbours) lost(peer btl.PeerID, err error) {
	switch {
	case peer == bml.Everyone && errors.Is(err, btl.ErrClosed) && n.leaving && n.abortTimer != nil:
		n.abortTimer.Stop()
	case peer == bml.Everyone || int(peer) >= n.rank.Process.Ranks || n.abortTimer != nil:
	case n.leaving:
		// The peer may have left after passing the launcher's barrier, and then this rank will pass it soon. If the
		// peer has died, that barrier never ends.
		n.abortTimer = time.AfterFunc(n.linkTimeout, func() { n.endJob(err) })
	default:
		n.abortTimer = time.AfterFunc(launcherGrace, func() { n.endJob(err) })
	}
}

func (n *neighbours) endJob(cause error) {
	n.ending.Do(func() { n.rank.endJob(cause) })
}

// endJob prints the cause, and has the launcher of an unsupervised rank kill the job. It needs no lock.
func (r *Rank) endJob(cause error) {
	fmt.Fprintf(os.Stderr, "mpi: rank %d ends the job: %v\n", r.launcher.Job().Rank, cause)
	r.SaveTrace()
	r.launcher.Abort(boot.Failure{Code: 1, Reason: cause.Error(), Follows: TroubleOf(cause)})
}

// awaitAll returns once every rank has called it, or at once for a rank without neighbours. It takes the lock.
//
// The launcher's barrier would not do: Slurm's for PMIx fails after PMIxTimeout, and counts a dead rank as present.
func (n *neighbours) awaitAll(ctx context.Context) error {
	if n == nil {
		return nil
	}
	n.rank.Engine.Lock()
	err := n.barrier(ctx)
	n.leaving = err == nil
	n.rank.Engine.Unlock()
	if errors.Is(err, btl.ErrPeerFailed) {
		// If this rank returned now it would hang up, and its other neighbours would report it as the one that failed.
		time.Sleep(launcherGrace)
		n.endJob(err)
	}
	return err
}

func (n *neighbours) barrier(ctx context.Context) error {
	if err := n.receiveFrom(ctx, n.children); err != nil {
		return err
	}
	if err := n.sendTo(ctx, n.parent); err != nil {
		return err
	}
	if err := n.receiveFrom(ctx, n.parent); err != nil {
		return err
	}
	return n.sendTo(ctx, n.children)
}

func (n *neighbours) receiveFrom(ctx context.Context, peers []btl.PeerID) error {
	for _, peer := range peers {
		r := n.messages.Receive(peer, pml.Pattern{Source: int32(peer)}, nil)
		if _, err := r.Wait(ctx, r.Generation()); err != nil {
			return err
		}
	}
	return nil
}

func (n *neighbours) sendTo(ctx context.Context, peers []btl.PeerID) error {
	for _, peer := range peers {
		r, err := n.messages.Send(peer, pml.Envelope{Source: int32(n.rank.Process.Self)}, nil)
		n.rank.Engine.Push()
		if r != nil {
			_, err = r.Wait(ctx, r.Generation())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
