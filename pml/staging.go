package pml

import (
	"cmp"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/link"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A staging moves the data of a rendezvous between a device and the wire, in pieces that each take one of the pool's buffers.
//
// It keeps the pool's rules against deadlock. A sender claims a buffer only for data that an RTR has asked for. A receiver
// claims one only for a message that it has matched, whose sender serves it without the application.
type staging struct {
	pool *stage.Pool
	kind btl.MemoryKind
	// request is not nil while the data moves.
	request *Request
	// next is the offset of the first byte that no piece has had, and underWay counts the pieces that have not ended.
	next, underWay int
	// claim is not nil while the next piece waits for a buffer.
	claim *stage.Claim
	// err is the first failure, after which no piece begins.
	err error

	// message is what a receive takes its parts of. missed says that a part which was to be put on the device has not been.
	message *Incoming
	missed  bool

	// copied has the pieces of a send that have left the device. The first is on the wire, and goes to memory at the distances to.
	copied pool.Queue[piece]
	to     btl.Distances
}

// A piece is a buffer of the pool, cut to the length of the data that it has from offset on.
type piece struct {
	buf    []byte
	offset int
}

// forPart returns the staging for a part of s's buffer.
func (s *staging) forPart() *staging { return &staging{pool: s.pool, kind: s.kind, err: s.err} }

func (s *staging) way() stage.Direction {
	if s.request.sending {
		return stage.Out
	}
	return stage.In
}

func (s *staging) onDevice(p piece) []byte { return s.request.buf[p.offset:][:len(p.buf)] }

// advance takes note of a failure, if there is one, and claims the next buffer or ends the request.
func (s *staging) advance(err error) {
	s.err = keepInUse(cmp.Or(s.err, err), err)
	if s.err == nil && s.next < s.request.length {
		if s.claim == nil && s.underWay < stage.Depth {
			s.claim = s.pool.Claim(s.way(), s.begin)
		}
		return
	}
	if s.claim != nil {
		s.claim.Withdraw()
		s.claim = nil
	}
	if s.underWay == 0 {
		s.end()
	}
}

// begin starts the next piece.
func (s *staging) begin(buf []byte, err error) {
	s.claim = nil
	if err != nil {
		s.advance(err)
		return
	}
	p := piece{buf[:min(len(buf), s.request.length-s.next)], s.next}
	s.next, s.underWay = s.next+len(p.buf), s.underWay+1
	s.advance(nil)
	if s.request.sending {
		s.sendPiece(p)
	} else {
		s.receivePiece(p)
	}
}

func (s *staging) endPiece(p piece, err error) {
	s.pool.ReleaseAfter(s.way(), p.buf, err)
	s.underWay--
	s.advance(err)
}

func (s *staging) end() {
	r := s.request
	s.request, r.busy = nil, false
	switch {
	case !r.sending:
		// The sender hears only now, so that it fails too if the last copy has.
		s.message.failed = s.err != nil
		s.message.Close()
		r.end(s.err)
	case s.err != nil && r.failure == nil:
		r.conclude(abort, s.err)
	default:
		r.end(s.err)
	}
}

func (s *staging) receiveStaged() {
	s.request.countStaged("receive", 1)
	s.advance(nil)
}

func (s *staging) receivePiece(p piece) {
	s.receivePart(p, nil, func(err error) {
		if err != nil || s.err != nil {
			s.endPiece(p, err)
			return
		}
		s.pool.Copy(stage.In, s.onDevice(p), p.buf, progress.CompletionFunc(func(err error) { s.endPiece(p, err) }))
	})
}

// receiveInPlace asks for all the data to be put on the device. A sender that cannot use the key streams the data instead,
// which has nowhere to go. So this asks for a part, after which it can ask again.
func (s *staging) receiveInPlace() {
	r, whole := s.request, s.forPart()
	s.next, s.underWay = r.length, 1
	s.receivePart(piece{buf: r.buf[:r.length]}, whole, func(err error) {
		s.underWay = 0
		if err == nil && whole.missed {
			s.next = 0
			s.receiveStaged()
		} else {
			s.advance(err)
		}
	})
}

// receivePart fills p, whose own staging is nil for host memory, and then calls done.
func (s *staging) receivePart(p piece, own *staging, done func(error)) {
	part := s.request.layer.unmatchedRequest(s.request.peer, p.buf)
	part.staging = own
	s.message.fetchPart(part, p.offset)
	part.Notify(progress.CompletionFunc(func(err error) {
		part.Free()
		done(err)
	}))
}

func (s *staging) sendPiece(p piece) {
	s.pool.Copy(stage.Out, p.buf, s.onDevice(p), progress.CompletionFunc(func(err error) {
		if err != nil {
			s.endPiece(p, err)
		} else if s.copied.Push(p); s.copied.Len() == 1 {
			s.sendFirst()
		}
	}))
}

// sendFirst sends the copied pieces one at a time, because the receiver takes them in order.
func (s *staging) sendFirst() {
	s.send(*s.copied.Front(), func(err error) {
		p := s.copied.Pop()
		more := s.copied.Len() > 0
		if s.endPiece(p, err); more {
			s.sendFirst()
		}
	})
}

// sendInPlace puts all the data straight from the device.
func (s *staging) sendInPlace() {
	r := s.request
	s.next, s.underWay = r.length, 1
	s.send(piece{buf: r.buf[:r.length]}, func(err error) {
		s.underWay = 0
		s.advance(err)
	})
}

// send streams or puts p, unless the transfer has failed, and then calls done.
func (s *staging) send(p piece, done progress.CompletionFunc) {
	r := s.request
	switch {
	case s.err != nil:
		done(nil)
	case r.remote == nil:
		r.layer.connected(r.peer).link.Stream(link.Transfer{Tag: tags.Data, ID: r.remoteID, Offset: uint64(p.offset), Data: p.buf, To: s.to, Done: done})
	default:
		flushed := progress.CompletionFunc(func(err error) {
			if err == nil {
				r.layer.control(r.peer, control{kind: ackToPut, to: r.remoteID, offset: p.offset, length: len(p.buf)})
			}
			done(err)
		})
		r.remote.Put(p.buf, p.offset, progress.CompletionFunc(func(err error) {
			if err != nil {
				done(err)
			} else {
				r.remote.Flush(flushed)
			}
		}))
	}
}
