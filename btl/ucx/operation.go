//go:build ucx && cgo && linux

package ucx

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/rma/direct"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// maxPieces bounds the pieces of one put or get that are with UCX.
const maxPieces = 8

type kind uint8

const (
	put kind = iota
	get
	flush
	atomic
)

// A task is a one-sided operation as its caller stated it.
type task struct {
	kind   kind
	buf    []byte
	offset int
	atomic btl.Atomic
	old    *uint64
	done   btl.Completion
}

// An operation is a task under way.
type operation struct {
	task
	remote *remote
	pinner runtime.Pinner
	transfer
	// words holds an atomic's operand and reply. It is allocated apart because cgo forbids passing memory that holds
	// pointers.
	words *[2]uint64
}

// A transfer is the progress of a put or get. Memory that cannot be registered moves in pieces that UCX copies.
type transfer struct {
	hold hold
	// device is nil for host memory. Without a hold, its data passes through bounce, one piece at a time.
	device     device.Device
	memoryKind btl.MemoryKind
	bounce     []byte
	// issued counts the bytes given to UCX, and pieces the requests that it has yet to end.
	issued, pieces int
	issuing        bool
	err            error
}

func (r *remote) newOperation(t task) *operation {
	op := r.conn.m.operations.Get()
	op.task, op.remote = t, r
	return op
}

func (op *operation) check() error {
	switch r := op.remote; op.kind {
	case flush:
		return nil
	case atomic:
		err := op.atomic.Check(op.offset, r.size)
		if err == nil && op.place().address%uint64(op.atomic.Width) != 0 {
			err = fmt.Errorf("%w: offset %d is not aligned to %d bytes", btl.ErrBadAtomic, op.offset, op.atomic.Width)
		}
		return err
	default:
		return btl.CheckRange(op.offset, len(op.buf), r.size)
	}
}

func (op *operation) place() place {
	r := op.remote
	return place{r.conn.ep, r.rkey, r.base + uint64(op.offset)}
}

func (op *operation) start() {
	r, m := op.remote, op.remote.conn.m
	if err := op.check(); err != nil || (op.kind <= get && len(op.buf) == 0) {
		op.finish(err)
		return
	}
	r.active++
	switch op.kind {
	case put:
		r.puts++
		r.unflushed = true
		op.startTransfer()
	case get:
		op.startTransfer()
	case atomic:
		op.startAtomic()
	case flush:
		r.unflushed = false
		id := m.begin(r.conn, op)
		m.started(id, m.worker.flush(r.conn.ep, id))
	}
}

func (op *operation) startTransfer() {
	op.pinner.Pin(&op.buf[0])
	if device.Any() {
		op.device, op.memoryKind = device.Of(op.buf)
	}
	// What cannot be registered is copied.
	switch c := op.remote.conn; {
	case len(op.buf) <= maxCopied || c.m.pins.devices == 0:
	case op.device == nil:
		op.hold, _ = c.m.pins.acquire(op.buf)
	case c.reaches(op.memoryKind):
		op.hold, _ = c.m.pins.makeOnDevice(op.buf, op.memoryKind)
	}
	op.issue()
}

// issue gives UCX the next pieces, and ends the operation after the last.
func (op *operation) issue() {
	if op.issuing {
		return
	}
	op.issuing = true
	most, issuePiece := maxPieces, (*operation).issuePiece
	if op.device != nil && op.hold.pin == nil {
		most, issuePiece = 1, (*operation).issueBounced
	}
	for op.issued < len(op.buf) && op.pieces < most && op.err == nil {
		if op.err = op.remote.failure(); op.err == nil {
			issuePiece(op)
		}
	}
	op.issuing = false
	if op.pieces == 0 {
		op.end(op.err)
	}
}

func (op *operation) issuePiece() {
	c, at, piece := op.remote.conn, op.place(), op.buf[op.issued:]
	m := c.m
	at.address += uint64(op.issued)
	id, s := m.begin(c, op), unreachable
	if op.hold.pin != nil {
		s = m.worker.transfer(op.kind, piece, op.memoryKind, op.hold.handle, at, id)
	}
	if s != success && s != inProgress && op.device == nil {
		m.pins.release(op.hold)
		op.hold = hold{}
		if m.pins.devices > 0 {
			piece = piece[:min(len(piece), maxCopied)]
		}
		s = m.worker.transfer(op.kind, piece, btl.HostMemory, 0, at, id)
	}
	op.issued += len(piece)
	op.pieces++
	m.started(id, s)
}

func (op *operation) startAtomic() {
	if op.words == nil {
		op.words = new([2]uint64)
	}
	op.pinner.Pin(op.words)
	switch a := op.atomic; {
	case a.Op == btl.AtomicCompareSwap:
		op.sendAtomic(a.Op, a.Compare, a.Operand)
	case op.looped():
		op.try(0)
	default:
		op.sendAtomic(a.Op, a.Operand, 0)
	}
}

// looped reports whether UCX lacks the atomic, which then is a loop of compare-and-swap.
func (op *operation) looped() bool {
	_, native := nativeOps[op.atomic.Op]
	return !native
}

// try stores the atomic's result, provided that the word holds guess.
func (op *operation) try(guess uint64) {
	op.words[1] = guess
	_, _ = direct.Region(raw.Bytes(op.words[1:])).Apply(op.atomic, 0) // check has passed it
	op.sendAtomic(btl.AtomicCompareSwap, guess, op.words[1])
}

func (op *operation) sendAtomic(how btl.AtomicOp, operand, reply uint64) {
	m, width := op.remote.conn.m, int(op.atomic.Width)
	mask := ^uint64(0) >> (64 - 8*width)
	*op.words = [2]uint64{operand & mask, reply & mask}
	b := raw.Bytes(op.words[:])
	id := m.begin(op.remote.conn, op)
	m.started(id, m.worker.atomic(how, b[:width], b[8:][:width], op.place(), id))
}

// Complete is called when UCX is done with one of the operation's requests.
func (op *operation) Complete(err error) {
	r := op.remote
	if op.kind <= get {
		op.pieces--
		if op.kind == get && op.bounce != nil && err == nil {
			err = op.landBounced()
		}
		if !errors.Is(op.err, btl.ErrMemoryInUse) {
			op.err = cmp.Or(err, op.err)
		}
		op.issue()
		return
	}
	if op.kind == atomic && err == nil {
		*op.old = op.words[1]
		if op.looped() && op.words[1] != op.words[0] {
			err = r.failure()
			if err == nil {
				op.try(op.words[1])
				return
			}
		}
	}
	op.end(err)
}

func (op *operation) end(err error) {
	r := op.remote
	r.conn.m.pins.release(op.hold)
	op.pinner.Unpin()
	op.transfer = transfer{}
	r.active--
	if op.kind == put {
		r.puts--
	}
	if err == nil {
		// The owner may have let go of the memory before the operation got there.
		err = r.err
	}
	op.finish(err)
	r.advance()
}

func (op *operation) finish(err error) {
	done, m := op.done, op.remote.conn.m
	op.task, op.remote = task{}, nil
	m.operations.Put(op)
	done.Complete(err)
}
