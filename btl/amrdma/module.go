// Package amrdma provides put, get and atomics over active messages.
//
// [Open] augments a transport: what it does natively stays native, and only the
// rest is emulated. [Module.Explicit] gives a separate object whose operations have
// the [Abilities] that the caller requests, and are emulated where native ones lack those.
// Either way the target checks every range, and every reply carries a status.
//
// The library augments every transport itself, so neither applications nor transports
// have to. As with any btl.Module, one goroutine at a time may use what this package returns.
package amrdma

import (
	"errors"
	"fmt"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/link"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/bml/relay"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/bml/topo"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A Module is a transport's module with every one-sided operation: a btl.Module and a btl.Registrar.
type Module struct {
	// Module is the transport's own, for its optional interfaces. Drive it through the outer one.
	btl.Module
	// native is the wrapped module's own memory registration, if it has any.
	native     btl.Registrar
	nativeCaps btl.Caps
	lookup     func(btl.PeerID) (btl.Peer, bool)
	wake       func()

	// The library sends its own messages through these links too, and finds them through linkOwner.
	links *link.Set
	linkOwner
	poolUser //nolint:unused // package relay calls its method
	peers    map[btl.PeerID]*peer
	// anyAbandoned lets an arriving put skip the look-up of its sender as long as no peer has been lost.
	anyAbandoned bool

	regions pool.Table[*region]
	ops     pool.Table[*operation]
	// revoking lists the regions whose Revoke has yet to complete, oldest first.
	revoking []*region

	regionPool  pool.Pool[region]
	remotePool  pool.Pool[Remote]
	opPool      pool.Pool[operation]
	servicePool pool.Pool[service]
}

type (
	linkOwner = link.Owner
	poolUser  = relay.User //nolint:unused // as above
)

type peer struct {
	btl.Peer
	link *link.Link
	// noReverse says that the peer cannot reach this process's memory natively.
	noReverse bool
}

// Open opens a transport and augments it. The emulation takes tags 0x10 to 0x1f of cfg.Router.
// Router and the functions of cfg must all be set.
func Open(f btl.Factory, cfg btl.Config) (*Module, error) {
	if f.Open == nil || cfg.Router == nil || cfg.Lookup == nil || cfg.Fail == nil || cfg.Wake == nil {
		return nil, errors.New("amrdma: Open needs a Factory with Open, and a Config with Router, Lookup, Fail and Wake")
	}
	forced, err := protocols.Forced(cfg.Settings)
	if err != nil {
		return nil, err
	}
	m := &Module{lookup: cfg.Lookup, wake: cfg.Wake, links: link.NewSet(cfg.Wake), peers: map[btl.PeerID]*peer{}}
	m.linkOwner = link.Own(m.links)
	report := cfg.Fail
	cfg.Fail = func(id btl.PeerID, cause error) {
		report(id, cause)
		m.Abandon(id, fmt.Errorf("%w: %w", btl.ErrPeerFailed, cause))
	}
	if m.Module, err = f.Open(cfg); err != nil {
		return nil, err
	}
	m.native, _ = m.Module.(btl.Registrar)
	m.nativeCaps = m.Module.Caps()
	if m.nativeCaps.MaxMessage < btl.MinMessage {
		_ = m.Close() // the limit is the error to report
		return nil, fmt.Errorf("messages of %d bytes are too small: at least %d are needed", m.nativeCaps.MaxMessage, btl.MinMessage)
	}
	m.configureLinks(forced)
	cfg.Router.HandlePieces(tags.EmulatedPut, putTarget{m})
	cfg.Router.HandlePieces(tags.EmulatedFlush, flushTarget{m})
	cfg.Router.HandlePieces(tags.EmulatedGetData, getOrigin{m})
	cfg.Router.Handle(tags.EmulatedRequest, m.serve)
	cfg.Router.Handle(tags.EmulatedReply, m.handleReply)
	return m, nil
}

func (m *Module) configureLinks(forced protocols.Protocol) {
	var devices topo.Devices
	if lister, ok := m.Module.(optional.DeviceLister); ok {
		devices = topo.This().Devices(lister.Devices())
	}
	copier, ok := m.Module.(optional.SingleCopier)
	m.links.Configure(protocols.Transport{Caps: m.nativeCaps, SingleCopy: ok && copier.SingleCopy(), Forced: forced}, devices)
}

// Caps returns the transport's own capabilities, with btl.Emulated for each that it lacks.
func (m *Module) Caps() btl.Caps {
	caps := m.nativeCaps
	for _, s := range []*btl.Support{&caps.Put, &caps.Get, &caps.Atomics} {
		if *s == btl.Unsupported {
			*s = btl.Emulated
		}
	}
	return caps
}

// Poll implements btl.Module.
func (m *Module) Poll() int {
	count := m.Module.Poll() + m.links.Pump()
	if len(m.revoking) > 0 {
		count += m.expire(time.Now())
	}
	return count
}

// Close implements btl.Module.
func (m *Module) Close() error {
	err := m.Module.Close()
	m.expire(time.Now().Add(RevokeTimeout))
	return err
}

// Arm implements btl.Module.
func (m *Module) Arm() bool { return m.links.Arm() && m.Module.Arm() }

// Disarm implements btl.Module.
func (m *Module) Disarm() {
	m.links.Disarm()
	m.Module.Disarm()
}

// peer returns a peer, connecting on first use. One that cannot be reached has a failed link that says why.
func (m *Module) peer(id btl.PeerID) *peer {
	if p := m.peers[id]; p != nil {
		return p
	}
	p := &peer{}
	var known bool
	p.Peer, known = m.lookup(id)
	if !known {
		p.link = link.Failed(btl.ErrUnreachable)
		return p
	}
	if ep, err := m.Connect(p.Peer); err != nil {
		p.link = link.Failed(err)
	} else {
		p.link = m.links.To(id, ep)
	}
	m.peers[id] = p
	return p
}

// Abandon completes every emulated operation on a peer, now and later, with err.
// The module does so by itself when the transport loses the peer.
func (m *Module) Abandon(id btl.PeerID, err error) {
	m.anyAbandoned = true
	p := m.peers[id]
	if p == nil {
		m.peers[id] = &peer{Peer: btl.Peer{ID: id}, link: link.Failed(err)}
		return
	}
	p.link.Fail(err)
	for opID, op := range m.ops.All() {
		if op.remote.peer == p {
			m.finish(opID, err)
		}
	}
}
