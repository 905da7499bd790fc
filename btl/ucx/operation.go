//go:build ucx && cgo && linux

package ucx

import (
	"fmt"
	"runtime"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/rma/direct"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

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
	pin    runtime.Pinner
	// words holds an atomic's operand and reply. It is allocated apart because cgo forbids passing memory that holds
	// pointers.
	words *[2]uint64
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
	return place{r.via.ep, r.rkey, r.base + uint64(op.offset)}
}

func (op *operation) start() {
	r, m := op.remote, op.remote.conn.m
	if err := op.check(); err != nil || (op.kind <= get && len(op.buf) == 0) {
		op.finish(err)
		return
	}
	r.active++
	if op.kind == atomic {
		op.startAtomic()
		return
	}
	id := m.begin(r.via, op)
	switch op.kind {
	case put:
		r.puts++
		r.unflushed = true
		op.pin.Pin(&op.buf[0])
		m.started(id, m.worker.put(op.buf, op.place(), id))
	case get:
		op.pin.Pin(&op.buf[0])
		m.started(id, m.worker.get(op.buf, op.place(), id))
	default:
		r.unflushed = false
		m.started(id, m.worker.flush(r.via.ep, id))
	}
}

func (op *operation) startAtomic() {
	if op.words == nil {
		op.words = new([2]uint64)
	}
	op.pin.Pin(op.words)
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
	id := m.begin(op.remote.via, op)
	m.started(id, m.worker.atomic(how, b[:width], b[8:][:width], op.place(), id))
}

// Complete is called when UCX is done with the operation's request.
func (op *operation) Complete(err error) {
	r := op.remote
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
	if len(op.buf) > 0 {
		invalidateCache(op.buf)
	}
	op.pin.Unpin()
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
