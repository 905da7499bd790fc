package rank

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/boot/audit"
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

// neighbours does three of gorun's tasks under other launchers, which cannot be relied on for them. It ends the job when
// a rank is lost, waits without a time limit for all ranks to finish, and holds the audit. Each rank stays connected to
// its parent and children in a binary tree, so a rank's death is noticed even if it never sent a message.
type neighbours struct {
	rank     *Rank
	messages *pml.Context
	// parent has one element, except at the root.
	parent, children []btl.PeerID
	// inPieces says that a neighbour is out of reach, so that no rank hears from all. judge is used by a rank without a parent.
	inPieces    bool
	judge       audit.Judge
	linkTimeout time.Duration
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
	n.inPieces = slices.ContainsFunc(slices.Concat(parent, children), unreachable)
	n.judge = audit.Judge{Reports: 1, Warn: boot.PrintWarning}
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

// audit is a round of the audit: the reports are merged up the tree, and the root's verdict comes down. It takes the lock.
//
// That is also the barrier with which the world closes. The launcher's would not do: Slurm's for PMIx fails after
// PMIxTimeout, and counts a dead rank as present.
func (n *neighbours) audit(ctx context.Context, own audit.Report) (audit.Verdict, error) {
	n.rank.Engine.Lock()
	v, err := n.round(ctx, own)
	n.leaving = err == nil && !v.Again
	n.rank.Engine.Unlock()
	if err == nil {
		return v, nil
	}
	if errors.Is(err, btl.ErrPeerFailed) {
		// If this rank returned now it would hang up, and its other neighbours would report it as the one that failed.
		time.Sleep(launcherGrace)
		n.endJob(err)
	}
	return audit.Verdict{}, err
}

func (n *neighbours) round(ctx context.Context, report audit.Report) (v audit.Verdict, err error) {
	report.Void = report.Void || n.inPieces
	for _, child := range n.children {
		var theirs audit.Report
		if err := n.receive(ctx, child, &theirs); err != nil {
			return v, err
		}
		report.Merge(theirs)
	}
	if len(n.parent) == 0 {
		v, _ = n.judge.Hear(report)
	} else if err = n.send(ctx, n.parent, report); err == nil {
		err = n.receive(ctx, n.parent[0], &v)
	}
	if err != nil {
		return v, err
	}
	return v, n.send(ctx, n.children, v)
}

func (n *neighbours) receive(ctx context.Context, peer btl.PeerID, into any) error {
	var data []byte
	r := n.messages.ReceiveInto(peer, pml.Pattern{Source: int32(peer)}, func(size int) []byte {
		data = make([]byte, size)
		return data
	})
	if _, err := r.Wait(ctx, r.Generation()); err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(data)).Decode(into)
}

func (n *neighbours) send(ctx context.Context, peers []btl.PeerID, value any) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(value); err != nil {
		return err
	}
	for _, peer := range peers {
		r, err := n.messages.Send(peer, pml.Envelope{Source: int32(n.rank.Process.Self)}, data.Bytes())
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
