package amrdma

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/link"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
)

// Puts and flushes travel as pieces, which keeps them in order: a put's id is its
// region, and a flush is an empty piece with an operation's id and, as its offset,
// the region. Everything else is a request. docs/wire-formats.md has the layouts.

type kind uint8

const (
	kindGet kind = iota + 1
	kindAtomic
	// kindPutByGet has the target read the origin's buffer, and kindGetByPut write it.
	kindPutByGet
	kindGetByPut
)

const (
	requestSize = 48
	replySize   = protocols.ReplySize
)

type request struct {
	kind           kind
	op, region     uint64
	offset, length int
	atomic         btl.Atomic
	// distances are those from a get's buffer to the origin's devices.
	distances btl.Distances
	// key names the origin's buffer, for the two reversed kinds.
	key []byte
}

func (r *request) send(l *link.Link) {
	b := l.Begin(requestSize + len(r.key))
	le := binary.LittleEndian
	le.PutUint64(b, uint64(r.kind)|uint64(r.atomic.Op)<<8|uint64(r.atomic.Width)<<16)
	le.PutUint64(b[8:], r.op)
	le.PutUint64(b[16:], r.region)
	le.PutUint64(b[24:], uint64(r.offset))
	if r.kind == kindAtomic {
		le.PutUint64(b[32:], r.atomic.Operand)
		le.PutUint64(b[40:], r.atomic.Compare)
	} else {
		le.PutUint64(b[32:], uint64(r.length))
		le.PutUint64(b[40:], uint64(r.distances))
	}
	copy(b[requestSize:], r.key)
	l.End(tags.EmulatedRequest)
}

func parseRequest(b []byte) (request, error) {
	if len(b) < requestSize || len(b) > requestSize+btl.MaxTransportKey {
		return request{}, fmt.Errorf("%w: one-sided request of %d bytes", btl.ErrProtocol, len(b))
	}
	le := binary.LittleEndian
	return request{
		kind: kind(b[0]), op: le.Uint64(b[8:]), region: le.Uint64(b[16:]),
		offset: int(le.Uint64(b[24:])), length: int(le.Uint64(b[32:])), distances: btl.Distances(le.Uint64(b[40:])),
		atomic: btl.Atomic{Op: btl.AtomicOp(b[1]), Width: b[2], Operand: le.Uint64(b[32:]), Compare: le.Uint64(b[40:])},
		key:    b[requestSize:],
	}, nil
}

// reply answers an operation. value is an atomic's result, and data a small get's.
func reply(l *link.Link, op uint64, err error, value uint64, data []byte) {
	b := l.Begin(replySize + len(data))
	binary.LittleEndian.PutUint64(b, op)
	binary.LittleEndian.PutUint64(b[8:], statusOf(err))
	binary.LittleEndian.PutUint64(b[16:], value)
	copy(b[replySize:], data)
	l.End(tags.EmulatedReply)
}

var (
	errAtTarget     = errors.New("the operation failed at its target")
	errCopyAtTarget = fmt.Errorf("the target's device: %w", stage.ErrCopy)
)

// statuses lists the results by their number on the wire. otherStatus stands for any that is not listed.
var statuses = [...]error{nil, btl.ErrRange, btl.ErrKeyRevoked, btl.ErrBadAtomic, btl.ErrUnreachable, errAtTarget, btl.ErrMemoryKind, errCopyAtTarget}

const otherStatus = 5

func statusOf(err error) uint64 {
	if err != nil && errors.Is(err, stage.ErrCopy) { // whatever else the device's error matches
		err = errCopyAtTarget
	}
	for i, known := range statuses {
		if errors.Is(err, known) {
			return uint64(i)
		}
	}
	return otherStatus
}

func errorOf(status uint64) error {
	if status >= uint64(len(statuses)) {
		return errAtTarget
	}
	return statuses[status]
}
