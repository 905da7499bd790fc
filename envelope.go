package mpi

import (
	"fmt"
	"math"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/pml"
)

// This file checks the type, rank and tag of a point-to-point call, and turns them into pml's envelopes and patterns.

// usualPeer returns the process of a rank if the arguments are valid and hold no wildcard, and otherwise -1.
func (c *Comm) usualPeer(t *datatype.Type, rank, tag int) btl.PeerID {
	if c != nil && tag >= 0 && t != nil {
		return c.core().Peer(rank)
	}
	return -1
}

func (c *Comm) envelope(typ datatype.Scalars, tag int) pml.Envelope {
	return pml.Envelope{Source: int32(c.core().Rank()), Tag: uint64(tag), Signature: uint64(typ)}
}

func exactPattern(t *datatype.Type, src, tag int) pml.Pattern {
	return pml.Pattern{Source: int32(src), Tag: uint64(tag), Type: t.Scalars}
}

// checkSend checks all of a send's arguments or, if dst is NoRank, the type alone.
func (c *Comm) checkSend(key datatype.Key, dst, tag int) (*datatype.Type, btl.PeerID, error) {
	t, err := key.Type()
	if err != nil || dst == NoRank {
		return t, 0, err
	}
	peer, err := c.destination(dst, tag)
	return t, peer, err
}

// checkRecv checks all of a receive's arguments or, if src is NoRank, the type alone.
func (c *Comm) checkRecv(key datatype.Key, src, tag int) (*datatype.Type, btl.PeerID, pml.Pattern, error) {
	t, err := key.Type()
	if err != nil || src == NoRank {
		return t, 0, pml.Pattern{}, err
	}
	peer, pattern, err := c.origin(t, src, tag)
	return t, peer, pattern, err
}

// destination checks a send's communicator, rank and tag, and returns the rank's process.
func (c *Comm) destination(dst, tag int) (btl.PeerID, error) {
	switch {
	case !c.valid():
		return 0, errNilComm
	case tag < 0:
		return 0, badTag(tag)
	}
	return c.core().Member(dst)
}

// origin checks a receive's communicator, rank and tag, and returns the rank's process and the pattern to match.
func (c *Comm) origin(t *datatype.Type, src, tag int) (peer btl.PeerID, p pml.Pattern, err error) {
	p = exactPattern(t, src, tag)
	switch {
	case !c.valid():
		return 0, p, errNilComm
	case tag == AnyTag:
		p.Tag, p.Ignore = 0, math.MaxUint64
	case tag < 0:
		return 0, p, badTag(tag)
	}
	if src == AnySource {
		p.Source = pml.AnySource
		return pml.NoPeer, p, nil
	}
	peer, err = c.core().Member(src)
	return peer, p, err
}

func badTag(tag int) error { return fmt.Errorf("tag %d is negative", tag) }
