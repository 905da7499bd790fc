package rma

import (
	"encoding/binary"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/datatype"
)

// serve applies a request at its target. Origins check what they send, so a request that is invalid for any reason but
// a revoked key is a protocol error.
func (s *Updater) serve(from btl.PeerID, msg []byte) error {
	req, err := parseUpdate(msg)
	// A lost peer's locks have been passed on, so its late updates would land under the next holder.
	if err != nil || s.process.Lost(from) != nil {
		return err
	}
	region, err := s.process.Memory(req.region)
	if err != nil {
		s.reply(from, req.id, revoked)
		return nil
	}
	switch req.kind {
	case flush:
	case scatter:
		_, err = req.update.Scatter(region, req.data)
	case accumulate, fetchAccumulate, compareSwap:
		return s.serveRange(from, &req, region)
	case gather:
		return s.serveGather(from, &req, region)
	default:
		err = fmt.Errorf("%w: update of kind %d", btl.ErrProtocol, req.kind)
	}
	if err == nil {
		s.reply(from, req.id, applied)
	}
	return err
}

func (s *Updater) serveRange(from btl.PeerID, req *updateRequest, region []byte) error {
	if err := btl.CheckRange(req.offset, req.length, len(region)); err != nil {
		return err
	}
	mem := region[req.offset:][:req.length]
	if !req.fits(mem) {
		return fmt.Errorf("%w: update of kind %d with %d bytes for %d", btl.ErrProtocol, req.kind, len(req.data), len(mem))
	}
	if req.kind == accumulate {
		req.update.Apply(mem, req.data, nil)
		return nil
	}
	peer := s.process.Peer(from)
	if peer.Err() != nil {
		return nil
	}
	if replySize+len(mem) > peer.MaxMessage() {
		return fmt.Errorf("%w: fetch of %d bytes", btl.ErrProtocol, len(mem))
	}
	b := peer.Begin(replySize + len(mem))
	putReply(b, req.id, applied)
	if req.kind == compareSwap {
		datatype.PutBits(b[replySize:], datatype.CompareSwap(mem, len(mem), datatype.Bits(req.data[:8]), datatype.Bits(req.data[8:])))
	} else {
		req.update.Apply(mem, req.data, b[replySize:])
	}
	peer.End(tags.UpdateReply)
	return nil
}

func (s *Updater) serveGather(from btl.PeerID, req *updateRequest, region []byte) error {
	peer := s.process.Peer(from)
	if peer.Err() != nil {
		return nil
	}
	u, count := req.update, len(req.data)/datatype.OffsetSize
	if u.Op != datatype.NoOp || !u.Whole() || len(req.data)%datatype.OffsetSize != 0 || req.length != count*u.Size || replySize+req.length > peer.MaxMessage() {
		return fmt.Errorf("%w: gather of %d bytes by %d of offsets", btl.ErrProtocol, req.length, len(req.data))
	}
	if err := u.CheckOffsets(req.data, len(region)); err != nil {
		return err
	}
	b := peer.Begin(replySize + req.length)
	putReply(b, req.id, applied)
	u.Gather(region, b[replySize:], req.data, 1)
	peer.End(tags.UpdateReply)
	return nil
}

// fits reports whether a request's data and type suit the memory that it names.
func (req *updateRequest) fits(mem []byte) bool {
	if req.kind == compareSwap {
		return len(req.data) == 16 && len(mem) > 0 && datatype.Word(mem, len(mem))
	}
	return len(mem)%req.update.Size == 0 && req.update.Aligned(mem) && (req.update.Op == datatype.NoOp || len(req.data) == len(mem))
}

func (s *Updater) reply(to btl.PeerID, id, status uint64) {
	if id == 0 {
		return
	}
	peer := s.process.Peer(to)
	putReply(peer.Begin(replySize), id, status)
	peer.End(tags.UpdateReply)
}

func putReply(b []byte, id, status uint64) {
	binary.LittleEndian.PutUint64(b, id)
	binary.LittleEndian.PutUint64(b[8:], status)
}
