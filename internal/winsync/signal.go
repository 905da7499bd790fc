package winsync

import (
	"context"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/progress"
)

type signal struct {
	from btl.PeerID
	kind Kind
}

// Signal sends Posted or Completed to a site, which counts it.
func (s *Site) Signal(to Address, kind Kind) error {
	s.service.send(to, kind, 0)
	return s.service.node.Lost(to.Peer)
}

// Await waits until there is a signal from each of some distinct peers, and takes those. After an error it has taken none.
func (s *Site) Await(ctx context.Context, kind Kind, from []btl.PeerID) error {
	node := s.service.node
	for !s.interrupted {
		i := slices.IndexFunc(from, func(peer btl.PeerID) bool { return s.signals[signal{peer, kind}] == 0 })
		if i < 0 {
			for _, peer := range from {
				s.signals[signal{peer, kind}]--
			}
			return nil
		}
		for _, peer := range from[i:] {
			if err := node.Lost(peer); err != nil && s.signals[signal{peer, kind}] == 0 {
				return err
			}
		}
		if err := node.Wait(ctx, &s.signalled, progress.Label(node.Name(from[i])+awaited[kind])); err != nil {
			return err
		}
	}
	return btl.ErrClosed
}

var awaited = [...]string{Posted: " to call Post", Completed: " to call Complete"}
