package bml

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/link"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
)

// A Peer is another process, or this one, with the link that reaches it.
// Unless Err is nil, only the link and the id are valid.
type Peer struct {
	*link.Link
	// Peer is the process as Transport sees it.
	btl.Peer
	Transport *Transport
	// index is Transport's place among the peer's own.
	index int
}

// TransportName returns the name of the transport that reaches p, or "" if none ever did.
func (p *Peer) TransportName() string {
	if p.Transport == nil {
		return ""
	}
	return p.Transport.Name
}

// Peer returns a peer, connecting on first use. One that cannot be reached has a failed link that says why.
func (proc *Process) Peer(id btl.PeerID) *Peer {
	if p := proc.peers[id]; p != nil {
		return p
	}
	p, err := proc.connect(id)
	if err != nil {
		p = failedPeer(id, err)
	}
	if proc.addresses[id] != nil || proc.directory != nil && proc.isRank(id) { // an unknown peer may yet be introduced
		proc.peers[id] = p
		proc.anyLost = proc.anyLost || err != nil
	}
	return p
}

func failedPeer(id btl.PeerID, err error) *Peer {
	return &Peer{Link: link.Failed(err), Peer: btl.Peer{ID: id}}
}

func (proc *Process) connect(id btl.PeerID) (*Peer, error) {
	if proc.broken != nil {
		return nil, proc.broken
	}
	address, err := proc.fetchAddress(id)
	if err != nil {
		return nil, fmt.Errorf("the address of %s: %w", proc.Name(id), err)
	}
	a, err := parseAddress(address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", proc.Name(id), err)
	}
	var tried []string
	for _, t := range proc.transports {
		tried = append(tried, t.Name)
		i := a.index(t.Name)
		if i < 0 {
			continue
		}
		ep, err := t.Connect(a.peer(i))
		if errors.Is(err, btl.ErrUnreachable) {
			proc.warnOfFallback(t.Name, err)
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("connect to %s over %s: %w", proc.Name(id), t.Name, err)
		}
		proc.activate(t)
		l := link.SetOf(t.Module).To(id, ep)
		return &Peer{Link: l, Peer: a.peer(i), Transport: t, index: i}, nil
	}
	return nil, fmt.Errorf("%s on host %s is %w by the allowed transports (%s)", proc.Name(id), a.Host, btl.ErrUnreachable, strings.Join(tried, ", "))
}

// Lost returns why a peer is lost, or nil. Unlike Peer it does not connect.
func (proc *Process) Lost(id btl.PeerID) error {
	if !proc.anyLost {
		return nil
	}
	if p := proc.peers[id]; p != nil {
		return p.Err()
	}
	return proc.broken
}

// Failed reports whether a peer has been given up by Fail. Unlike Lost, it leaves out one that this process merely could
// not connect to.
func (proc *Process) Failed(id btl.PeerID) bool { return proc.failed[id] }

// AnyLost reports whether Lost has an error for any peer.
func (proc *Process) AnyLost() bool { return proc.anyLost }

// Name says who a peer is, for errors.
func (proc *Process) Name(id btl.PeerID) string {
	if proc.isRank(id) {
		return fmt.Sprintf("rank %d", id)
	}
	if a, err := parseAddress(proc.AddressOf(id)); err == nil && id < FirstForeign {
		return "the DPU worker at " + a.Host
	}
	return fmt.Sprintf("process %d", id)
}

// Everyone stands for all peers at once, in a call to an observer.
const Everyone btl.PeerID = -1

// OnFailure has f called, once for each, when a peer is lost; or with Everyone when the process itself is.
func (proc *Process) OnFailure(f func(peer btl.PeerID, err error)) {
	proc.observers = append(proc.observers, f)
}

// Lose is Fail for a peer that has gone out of reach but may still be alive. It tells OnLoss first.
func (proc *Process) Lose(id btl.PeerID, cause error) {
	if proc.OnLoss != nil && proc.broken == nil && !proc.failed[id] && id != proc.Self && id < FirstForeign {
		proc.OnLoss(id, cause)
	}
	proc.Fail(id, cause)
}

// Fail gives a peer up, so that everything involving it fails with btl.ErrPeerFailed.
func (proc *Process) Fail(id btl.PeerID, cause error) {
	switch {
	case proc.broken != nil || proc.failed[id]:
	case id == proc.Self:
		proc.failAll(fmt.Errorf("%s cannot go on: %w", proc.Name(id), cause))
	default:
		err := fmt.Errorf("%w: %s: %w", btl.ErrPeerFailed, proc.Name(id), cause)
		proc.failed[id] = true
		proc.failLinks(id, err)
		proc.drop(id, cause)
		proc.notify(id, err)
	}
}

func (proc *Process) failAll(err error) {
	if proc.broken != nil {
		return
	}
	proc.broken, proc.anyLost = err, true
	for id := range proc.peers {
		proc.failLinks(id, err)
	}
	proc.notify(Everyone, err)
}

func (proc *Process) failLinks(id btl.PeerID, err error) {
	proc.anyLost = true
	if p := proc.peers[id]; p != nil {
		p.Fail(err)
	} else {
		proc.peers[id] = failedPeer(id, err)
	}
	for _, t := range proc.transports {
		t.Abandon(id, err)
	}
}

// drop tells the transports whose native operations could otherwise wait for a lost peer.
func (proc *Process) drop(id btl.PeerID, cause error) {
	for _, t := range proc.transports {
		if m, ok := t.Module.Module.(optional.Dropper); ok {
			m.Drop(id, cause)
		}
	}
}

func (proc *Process) notify(id btl.PeerID, err error) {
	for _, f := range proc.observers {
		f(id, err)
	}
	proc.Room.Broadcast()
}
