package rma

import (
	"encoding/binary"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

type updateKind uint8

const (
	accumulate updateKind = iota + 1
	fetchAccumulate
	compareSwap
	scatter
	flush
	gather
)

// The sizes of the headers of a request and of its reply. docs/wire-formats.md has the layouts.
const (
	updateSize = 48
	replySize  = 16
)

// An Updater is one process's end of the update protocol. It runs under the process's lock.
type Updater struct {
	process *bml.Process
	pending pool.Table[pending]
}

// A pending is a request that waits for its reply.
type pending struct {
	peer   btl.PeerID
	result []byte
	done   btl.Completion
}

// NewUpdater installs an Updater on a process that has not started.
func NewUpdater(process *bml.Process) *Updater {
	s := &Updater{process: process}
	process.Handle(tags.UpdateRequest, s.serve)
	process.Handle(tags.UpdateReply, s.handleReply)
	process.OnFailure(func(peer btl.PeerID, err error) {
		for id, p := range s.pending.All() {
			if peer == bml.Everyone || p.peer == peer {
				s.pending.Remove(id)
				p.done.Complete(err)
			}
		}
	})
	return s
}

// MaxUpdate returns the most data that one call may carry to r, or ask of it.
func MaxUpdate(r *bml.Remote) int { return r.Peer.MaxMessage() - updateSize }

// Accumulate combines src into the region at offset. Only a later Flush confirms it. The link copies data that it
// cannot send at once, so the caller should wait for it to be idle between calls.
func (s *Updater) Accumulate(r *bml.Remote, u datatype.Update, offset int, src []byte) {
	s.send(r, updateRequest{kind: accumulate, update: u, offset: offset, length: len(src), data: src}, nil, nil)
}

// FetchAccumulate is like Accumulate, and completes once old holds the previous contents. Under NoOp, src may be nil.
func (s *Updater) FetchAccumulate(r *bml.Remote, u datatype.Update, offset int, src, old []byte, done btl.Completion) {
	s.send(r, updateRequest{kind: fetchAccumulate, update: u, offset: offset, length: len(old), data: src}, old, done)
}

// CompareSwap replaces the word of len(old) bytes at offset with next if it holds expected.
func (s *Updater) CompareSwap(r *bml.Remote, offset int, expected, next uint64, old []byte, done btl.Completion) {
	var operands [16]byte
	binary.LittleEndian.PutUint64(operands[:], expected)
	binary.LittleEndian.PutUint64(operands[8:], next)
	u := datatype.Update{Op: datatype.Replace, Size: len(old)}
	s.send(r, updateRequest{kind: compareSwap, update: u, offset: offset, length: len(old), data: operands[:]}, old, done)
}

// Scatter applies a batch of entries (see datatype.Update.Scatter), which is copied.
func (s *Updater) Scatter(r *bml.Remote, u datatype.Update, entries []byte, done btl.Completion) {
	s.send(r, updateRequest{kind: scatter, update: u, data: entries}, nil, done)
}

// Gather reads the element with the index indices[i] into the i-th element of dst, for every i. u.Op must be NoOp.
func (s *Updater) Gather(r *bml.Remote, u datatype.Update, dst []byte, indices []int, done btl.Completion) {
	offsets, ok := s.begin(r, updateRequest{kind: gather, update: u, length: len(dst)}, len(indices)*datatype.OffsetSize, dst, done)
	if !ok {
		return
	}
	words := raw.Slice[[datatype.OffsetSize]byte](offsets)[:len(indices)]
	for i, index := range indices {
		binary.LittleEndian.PutUint64(words[i][:], uint64(index*u.Size))
	}
	r.Peer.End(tags.UpdateRequest)
}

// Flush completes when all earlier updates of r have been applied.
func (s *Updater) Flush(r *bml.Remote, done btl.Completion) {
	s.send(r, updateRequest{kind: flush, update: datatype.Update{Op: datatype.NoOp, Size: 1}}, nil, done)
}

// Cancel withdraws the calls that would complete done, and returns their number. They may still be applied.
func (s *Updater) Cancel(done btl.Completion) int {
	count := 0
	for id, p := range s.pending.All() {
		if p.done == done {
			s.pending.Remove(id)
			count++
		}
	}
	return count
}

type updateRequest struct {
	kind   updateKind
	update datatype.Update
	// id is zero if no reply is wanted.
	id, region     uint64
	offset, length int
	data           []byte
}

func (s *Updater) send(r *bml.Remote, req updateRequest, result []byte, done btl.Completion) {
	if data, ok := s.begin(r, req, len(req.data), result, done); ok {
		copy(data, req.data)
		r.Peer.End(tags.UpdateRequest)
	}
}

// begin starts a request's message and returns room for n bytes of data, unless it has failed done.
func (s *Updater) begin(r *bml.Remote, req updateRequest, n int, result []byte, done btl.Completion) (data []byte, ok bool) {
	if done != nil {
		if err := r.Peer.Err(); err != nil {
			done.Complete(err)
			return nil, false
		}
		req.id = s.pending.Add(pending{r.Peer.ID, result, done})
	}
	b := r.Peer.Begin(updateSize + n)
	for i, word := range [...]uint64{uint64(req.kind), req.id, r.Region, uint64(req.offset), uint64(req.length)} {
		binary.LittleEndian.PutUint64(b[8*i:], word)
	}
	req.update.Put(b[40:])
	return b[updateSize:], true
}

func parseUpdate(b []byte) (req updateRequest, err error) {
	if len(b) < updateSize {
		return req, fmt.Errorf("%w: update of %d bytes", btl.ErrProtocol, len(b))
	}
	le := binary.LittleEndian
	req = updateRequest{
		kind: updateKind(b[0]), id: le.Uint64(b[8:]), region: le.Uint64(b[16:]),
		offset: int(le.Uint64(b[24:])), length: int(le.Uint64(b[32:])), data: b[updateSize:],
	}
	req.update, err = datatype.ParseUpdate(b[40:])
	return req, err
}

// The statuses of a reply.
const (
	applied = iota
	revoked
)

func (s *Updater) handleReply(from btl.PeerID, msg []byte) error {
	if len(msg) < replySize {
		return fmt.Errorf("%w: update reply of %d bytes", btl.ErrProtocol, len(msg))
	}
	id := binary.LittleEndian.Uint64(msg)
	p, ok := s.pending.Get(id)
	if !ok || p.peer != from {
		return nil
	}
	s.pending.Remove(id)
	if msg[8] != applied {
		p.done.Complete(btl.ErrKeyRevoked)
		return nil
	}
	copy(p.result, msg[replySize:])
	p.done.Complete(nil)
	return nil
}
