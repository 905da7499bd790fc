package rma

import (
	"context"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
)

type signal struct {
	from btl.PeerID
	kind SyncKind
}

// Signal sends Posted, Completed or Incomplete to a site.
func (s *Site) Signal(to SiteAddress, kind SyncKind) error {
	s.syncer.send(to, kind, 0)
	return s.syncer.process.Lost(to.Peer)
}

func (s *Site) countSignal(from btl.PeerID, kind SyncKind) {
	switch kind {
	case ended:
		s.endedPeers[from] = true
	case Incomplete:
		s.signals[signal{from, Completed}]++
		fallthrough
	default:
		s.signals[signal{from, kind}]++
	}
	s.signalled.Broadcast()
}

// Await waits until there is a signal from each of the given sites, which belong to distinct peers, and consumes those
// signals. After an error it has consumed none.
func (s *Site) Await(ctx context.Context, kind SyncKind, from []SiteAddress) error {
	process := s.syncer.process
	missing := func(a SiteAddress) bool { return s.signals[signal{a.Peer, kind}] == 0 }
	for !s.interrupted {
		i := slices.IndexFunc(from, missing)
		if i < 0 {
			for _, a := range from {
				s.signals[signal{a.Peer, kind}]--
			}
			return nil
		}
		for _, a := range from[i:] {
			if !missing(a) {
				continue
			}
			s.watch(a)
			if err := process.Lost(a.Peer); err != nil {
				return err
			}
			if s.endedPeers[a.Peer] {
				return fmt.Errorf("the window of %s is %w", process.Name(a.Peer), btl.ErrClosed)
			}
		}
		if err := process.Engine.Wait(ctx, &s.signalled, progress.Label(process.Name(from[i].Peer)+awaited[kind])); err != nil {
			return err
		}
	}
	return btl.ErrClosed
}

// CheckComplete fails if one of the sites has ever signalled Incomplete.
func (s *Site) CheckComplete(from []SiteAddress) error {
	for _, a := range from {
		if s.signals[signal{a.Peer, Incomplete}] > 0 {
			return fmt.Errorf("%w: updates from %s were lost", btl.ErrPeerFailed, s.syncer.process.Name(a.Peer))
		}
	}
	return nil
}

// watch asks another site to say when it ends. That way a closing site has to tell only the ranks that wait for it, and
// not every rank.
func (s *Site) watch(other SiteAddress) {
	if !s.watched[other.Peer] {
		s.watched[other.Peer] = true
		s.syncer.send(other, watch, s.ID)
	}
}

// awaited completes the description of a wait for each kind of signal.
var awaited = [...]string{Posted: " to call Post", Completed: " to call Complete"}
