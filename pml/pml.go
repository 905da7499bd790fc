package pml

import (
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A Layer is one process's messaging state.
type Layer struct {
	process *bml.Process
	trace   *trace.Recorder
	// Completed is broadcast whenever any request completes.
	Completed progress.Signal
	Marks     Marks
	// Auditor may be replaced before the process starts.
	Auditor Auditor
	tickets tickets
	// eagerBalance is the application's eager messages that have been sent from here, less those that have arrived here.
	eagerBalance int

	budget
	lender
	sendQueue

	// near has the peers from the id nearFrom on, which are likely to share the host. far has the others.
	near     []*peer
	nearFrom btl.PeerID
	far      map[btl.PeerID]*peer
	contexts map[uint64]*Context
	// last is the context of the latest arrival, and most likely of the next.
	last *Context
	// transfers holds the requests that are in a rendezvous, by the ids that their control messages carry.
	transfers pool.Table[*Request]
	requests  pool.Pool[Request]
	activeMessages

	// toSweep lists the contexts in which a receive has been posted since the last sweep. sweeper starts the next one.
	toSweep []uint64
	sweeper *time.Timer
	// failed has the contexts that are kept after Close, oldest first.
	failed pool.Queue[uint64]
	// relays has those of open contexts, and of the closed ones in retired, which is oldest first.
	relays  map[uint64]*relay
	retired pool.Queue[*relay]
	// finished is set by Finish, and stopped when the process has closed or failed.
	finished, stopped bool
}

// New installs the layer on a process that has not started.
func New(process *bml.Process) (*Layer, error) {
	buffer, err := process.Settings.Size(settings.Buffer, settings.DefaultBuffer)
	if err != nil {
		return nil, err
	}
	l := &Layer{process: process, Auditor: noAuditor{}, trace: process.Engine.Trace, budget: newBudget(buffer, process.Ranks)}
	l.free, l.nearFrom = l.poolSize, max(0, process.Self-nearPeers/2)
	l.far, l.contexts, l.relays = map[btl.PeerID]*peer{}, map[uint64]*Context{}, map[uint64]*relay{}
	l.sweeper = time.AfterFunc(time.Hour, l.sweep)
	l.sweeper.Stop()
	process.Handle(tags.Eager, l.handleEager)
	process.Handle(tags.Spoiled, l.handleSpoiled)
	process.Handle(tags.ReadyToSend, l.handleReadyToSend)
	process.Handle(tags.Control, l.handleControl)
	process.Handle(tags.Revoke, l.handleRevoke)
	process.HandlePieces(tags.Data, dataPlacer{l})
	process.OnFailure(l.peerFailed)
	return l, nil
}

type peer struct {
	id btl.PeerID
	// link is nil until something is sent to the peer, so that receiving alone makes no connection back.
	link     *bml.Peer
	maxEager int
	account
	sent [protocols.Pipeline + 1]*trace.Count
	// forced is the protocol that the settings demand, if any.
	forced protocols.Protocol
	// singleCopy says that the link's transport is an optional.SingleCopier, and may use it. contests is nil until
	// such a peer sends a large message.
	singleCopy bool
	contests   *contests
}

// knownPeer returns nil for a peer that has no state here yet.
func (l *Layer) knownPeer(id btl.PeerID) *peer {
	if i := uint(id - l.nearFrom); i < uint(len(l.near)) {
		return l.near[i]
	}
	return l.far[id]
}

func (l *Layer) peer(id btl.PeerID) *peer {
	if p := l.knownPeer(id); p != nil {
		return p
	}
	return l.newPeer(id)
}

// nearPeers bounds the table that spares a message the look-up in a map.
const nearPeers = 1024

func (l *Layer) newPeer(id btl.PeerID) *peer {
	p := &peer{id: id, account: account{credit: l.floor, dead: l.process.Failed(id)}}
	l.setBatch(p)
	if i := int(id - l.nearFrom); uint(i) < nearPeers {
		l.near = append(l.near, make([]*peer, max(0, i+1-len(l.near)))...)
		l.near[i] = p
	} else {
		l.far[id] = p
	}
	return p
}

// connected returns a peer with its link.
func (l *Layer) connected(id btl.PeerID) *peer {
	if p := l.knownPeer(id); p != nil && p.link != nil {
		return p
	}
	return l.connect(id)
}

func (l *Layer) connect(id btl.PeerID) *peer {
	p := l.peer(id)
	p.link = l.process.Peer(p.id)
	table := p.link.BaseTable()
	p.maxEager, p.forced, p.singleCopy = table.MaxEager, table.Endpoint.Forced, table.Endpoint.SingleCopy
	for how := protocols.Eager; how <= protocols.Pipeline; how++ {
		p.sent[how] = l.process.Issued.To(int(id), p.link.TransportName(), "send", how.String())
	}
	return p
}

func (l *Layer) peerFailed(id btl.PeerID, err error) {
	if id == bml.Everyone {
		l.stopped = true
		l.sweeper.Stop()
	}
	lost := func(r *Request) bool { return id == bml.Everyone || r.peer == id }
	for _, r := range l.transfers.All() {
		if lost(r) {
			r.abandon(err)
		}
	}
	for _, c := range l.contexts {
		c.failReceives(lost, err)
		// An unexpected eager message is complete and can still be received. The data of a rendezvous is lost with its
		// sender. One that was being fetched stays to fail its receive: its send may have returned, and a later message must
		// not pass for it.
		c.dropUnexpected(func(m *Request) bool { return lost(m) && m.remoteID != 0 && !m.fetched() })
	}
	if p := l.knownPeer(id); p != nil {
		l.closeAccount(p)
	}
}
