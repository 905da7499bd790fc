package pml

import (
	"cmp"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/link"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	pieces "github.com/gorun-hpc/mpi/internal/bml/relay"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A staging moves the data of a rendezvous to or from a device. It is the wire for the pieces that pass through the pool.
//
// It keeps the pool's rules against deadlock. A sender claims buffers only for data that an RTR has asked for. A receiver
// claims them only for a message that it has matched, whose sender serves it without the application.
type staging struct {
	pool *stage.Pool
	kind btl.MemoryKind
	// request is not nil while the data moves, and relay once it passes through the pool.
	request *Request
	relay   *pieces.Relay
	// err is the first failure, after which no piece is sent.
	err error

	// message is what a receive takes its parts of. missed says that a part which was to be put on the device has not been.
	message *Incoming
	missed  bool

	// leaving has the pieces of a send that have left the device. The first is on the wire, and goes to memory at the
	// distances to.
	leaving pool.Queue[piece]
	to      btl.Distances
}

// A piece has a message's data from offset on.
type piece struct {
	buf    []byte
	offset int
	done   btl.Completion
}

// forPart returns the staging for a part of s's buffer.
func (s *staging) forPart() *staging { return &staging{pool: s.pool, kind: s.kind, err: s.err} }

// start moves the data through the pool, and counts that as some number of messages.
func (s *staging) start(messages int) {
	r, op, way := s.request, "receive", stage.In
	if r.sending {
		op, way = "send", stage.Out
	}
	r.countStaged(op, messages)
	if s.err != nil || r.length == 0 {
		s.Done(nil)
		return
	}
	s.relay = new(pieces.Relay)
	s.relay.StartFor(r.peer, s.pool, way, r.buf[:r.length], s)
}

// stop ends the request with cause as soon as nothing touches its buffer.
func (s *staging) stop(cause error) {
	s.err = cmp.Or(s.err, cause)
	if s.relay != nil {
		s.relay.Stop(cause)
	}
}

// Done implements relay.Wire, and ends the request.
func (s *staging) Done(err error) {
	r := s.request
	s.request, r.busy, err = nil, false, keepInUse(cmp.Or(s.err, err), err)
	switch {
	case !r.sending:
		// The sender hears only now, so that it fails too if the last copy has.
		s.message.failed = err != nil
		s.message.Close()
		r.end(err)
	case err != nil && r.failure == nil:
		r.conclude(abort, err)
	default:
		r.end(err)
	}
}

// Withdraw implements relay.Wire. A piece ends by itself, even if the peer dies.
func (*staging) Withdraw(btl.Completion) bool { return false }

// Move implements relay.Wire.
func (s *staging) Move(buf []byte, offset int, done btl.Completion) {
	p := piece{buf, offset, done}
	if !s.request.sending {
		s.receivePart(p, nil)
	} else if s.leaving.Push(p); s.leaving.Len() == 1 {
		s.sendFirst()
	}
}

// receiveInPlace asks for all the data to be put on the device. A sender that cannot use the key streams the data instead,
// which has nowhere to go. So this asks for a part, after which it can ask again.
func (s *staging) receiveInPlace() {
	r, whole := s.request, s.forPart()
	s.receivePart(piece{buf: r.buf[:r.length], done: progress.CompletionFunc(func(err error) {
		if err == nil && whole.missed {
			s.start(1)
		} else {
			s.Done(err)
		}
	})}, whole)
}

// receivePart fills p, whose own staging is nil for host memory.
func (s *staging) receivePart(p piece, own *staging) {
	part := s.request.layer.unmatchedRequest(s.request.peer, p.buf)
	part.staging = own
	s.message.fetchPart(part, p.offset)
	part.Notify(progress.CompletionFunc(func(err error) {
		part.Free()
		p.done.Complete(err)
	}))
}

// sendInPlace puts all the data straight from the device.
func (s *staging) sendInPlace() { s.send(s.request.buf[:s.request.length], 0, s.Done) }

// sendFirst sends the pieces one at a time, because the receiver takes them in order and puts have none.
func (s *staging) sendFirst() {
	p := *s.leaving.Front()
	s.send(p.buf, p.offset, func(err error) {
		s.leaving.Pop()
		s.err = cmp.Or(s.err, err)
		more := s.leaving.Len() > 0
		if p.done.Complete(err); more {
			s.sendFirst()
		}
	})
}

// send streams or puts data, unless the transfer has failed, and then calls done.
func (s *staging) send(data []byte, offset int, done progress.CompletionFunc) {
	r := s.request
	switch {
	case s.err != nil:
		done(nil) // the relay has been stopped
	case r.remote == nil:
		r.layer.connected(r.peer).link.Stream(link.Transfer{Tag: tags.Data, ID: r.remoteID, Offset: uint64(offset), Data: data, To: s.to, Done: done})
	default:
		flushed := progress.CompletionFunc(func(err error) {
			if err == nil {
				r.layer.control(r.peer, control{kind: ackToPut, to: r.remoteID, offset: offset, length: len(data)})
			}
			done(err)
		})
		r.remote.Put(data, offset, progress.CompletionFunc(func(err error) {
			if err != nil {
				done(err)
			} else {
				r.remote.Flush(flushed)
			}
		}))
	}
}
