package bml

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/link"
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
func (n *Node) Peer(id btl.PeerID) *Peer {
	if p := n.peers[id]; p != nil {
		return p
	}
	p, err := n.connect(id)
	if err != nil {
		p = failedPeer(id, err)
	}
	if n.CardOf(id) != nil { // an unknown peer may yet be introduced
		n.peers[id] = p
		n.anyLost = n.anyLost || err != nil
	}
	return p
}

func failedPeer(id btl.PeerID, err error) *Peer {
	return &Peer{Link: link.Failed(err), Peer: btl.Peer{ID: id}}
}

func (n *Node) connect(id btl.PeerID) (*Peer, error) {
	if n.broken != nil {
		return nil, n.broken
	}
	c, err := parseCard(n.CardOf(id))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", n.Name(id), err)
	}
	var tried []string
	for _, t := range n.transports {
		tried = append(tried, t.Name)
		i := c.index(t.Name)
		if i < 0 {
			continue
		}
		ep, err := t.Connect(c.peer(i))
		if errors.Is(err, btl.ErrUnreachable) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("connect to %s over %s: %w", n.Name(id), t.Name, err)
		}
		n.activate(t)
		return &Peer{Link: n.links.New(ep, t.Caps().MaxMessage), Peer: c.peer(i), Transport: t, index: i}, nil
	}
	return nil, fmt.Errorf("%s on host %s is %w by the allowed transports (%s)", n.Name(id), c.Host, btl.ErrUnreachable, strings.Join(tried, ", "))
}

// Lost returns why a peer is lost, or nil. Unlike Peer it does not connect.
func (n *Node) Lost(id btl.PeerID) error {
	if !n.anyLost {
		return nil
	}
	if p := n.peers[id]; p != nil {
		return p.Err()
	}
	return n.broken
}

// AnyLost reports whether Lost has an error for any peer.
func (n *Node) AnyLost() bool { return n.anyLost }

// Name says who a peer is, for errors.
func (n *Node) Name(id btl.PeerID) string {
	if n.isRank(id) {
		return fmt.Sprintf("rank %d", id)
	}
	if c, err := parseCard(n.CardOf(id)); err == nil && id < firstForeign {
		return "the DPU worker at " + c.Host
	}
	return fmt.Sprintf("process %d", id)
}

// Everyone stands for all peers at once, in a call to an observer.
const Everyone btl.PeerID = -1

// OnFailure has f called, once for each, when a peer is lost; or with Everyone when the node itself is.
func (n *Node) OnFailure(f func(peer btl.PeerID, err error)) { n.observers = append(n.observers, f) }

// Lose is Fail for a peer that has gone out of reach, and may be alive.
func (n *Node) Lose(id btl.PeerID, cause error) {
	if n.OnLoss != nil && n.broken == nil && !n.failed[id] && id != n.Self && id < firstForeign {
		n.OnLoss(id, cause)
	}
	n.Fail(id, cause)
}

// Fail gives a peer up, so that everything involving it fails with btl.ErrPeerFailed.
func (n *Node) Fail(id btl.PeerID, cause error) {
	switch {
	case n.broken != nil || n.failed[id]:
	case id == n.Self:
		n.failAll(fmt.Errorf("%s cannot go on: %w", n.Name(id), cause))
	default:
		err := fmt.Errorf("%w: %s: %w", btl.ErrPeerFailed, n.Name(id), cause)
		n.failed[id] = true
		n.cut(id, err)
		n.drop(id, cause)
		n.notify(id, err)
	}
}

func (n *Node) failAll(err error) {
	if n.broken != nil {
		return
	}
	n.broken, n.anyLost = err, true
	for id := range n.peers {
		n.cut(id, err)
	}
	n.notify(Everyone, err)
}

func (n *Node) cut(id btl.PeerID, err error) {
	n.anyLost = true
	if p := n.peers[id]; p != nil {
		p.Fail(err)
	} else {
		n.peers[id] = failedPeer(id, err)
	}
	for _, t := range n.transports {
		t.Abandon(id, err)
	}
}

// drop tells the transports whose native operations could otherwise wait for a lost peer.
func (n *Node) drop(id btl.PeerID, cause error) {
	for _, t := range n.transports {
		if m, ok := t.Module.Module.(interface{ Drop(btl.PeerID, error) }); ok {
			m.Drop(id, cause)
		}
	}
}

func (n *Node) notify(id btl.PeerID, err error) {
	for _, f := range n.observers {
		f(id, err)
	}
	n.Room.Broadcast()
}
