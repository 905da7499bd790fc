package window

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/bml/relay"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// This file has the operations whose local buffer lies on a device. A part that lies on one is served by its owner's
// package amrdma, so an origin only has to refuse what needs a CPU there.

// onDevice reports whether b is a device's memory. It is inlined, and is one load as long as no device is registered.
func onDevice(b []byte) bool { return device.Any() && stage.OnDevice(b) }

// NeedHost fails if one of a call's buffers is a device's memory.
func NeedHost(a, b []byte) error {
	if !device.Any() {
		return nil
	}
	return refuse(a, b)
}

func refuse(a, b []byte) error {
	err := stage.Refuse(a)
	if err == nil {
		err = stage.Refuse(b)
	}
	if err != nil {
		return fmt.Errorf("an argument lies in %w", err)
	}
	return nil
}

// kindError is the error of an operation that a CPU would have to apply to a part on a device.
func (m *member) kindError() error { return fmt.Errorf("the target's part lies in %w", m.Kind.Check()) }

// moveDevice is Put or Get for a buffer on a device.
func (w *Window) moveDevice(ctx context.Context, d direction, buf []byte, rank, at int) error {
	r, err := w.startMoveDevice(ctx, d, buf, rank, at, true)
	if err != nil {
		return err
	}
	return r.Wait(ctx, nil)
}

// startMoveDevice starts a put or a get whose buffer is on a device. blocking says that the caller will wait at once.
func (w *Window) startMoveDevice(ctx context.Context, d direction, buf []byte, rank, at int, blocking bool) (Request, error) {
	if w.resident {
		return w.startMoveResidentDevice(ctx, d, buf, rank, at, blocking)
	}
	w.engine.Lock()
	defer w.engine.Unlock()
	t, err := w.reach(ctx, rank)
	if err != nil {
		return Request{}, err
	}
	staging, kind := w.rank.Process.Staging.For(buf)
	switch {
	case staging == nil:
		return Request{}, errFreed
	case t.part != nil:
		return Request{}, t.copyMapped(staging, d, buf, at)
	case t.peer == w.rank.Process.Self && raw.Overlap(buf, w.local[at:][:len(buf)]):
		return Request{}, t.shift(staging, d, buf, at)
	case d == putting && !t.remote.PutsFrom(kind, buf, at), d == getting && !t.remote.GetsInto(kind, buf, at):
		return t.startRelay(staging, d, buf, at, blocking)
	case blocking:
		c := t.begin()
		t.start(d, buf, at, c.next())
		return Request{}, c.finish(ctx)
	}
	x := t.beginTransfer()
	t.start(d, buf, at, x)
	return x.request()
}

var errFreed = errors.New("the buffer was freed during the call")

// started returns err, the result of starting a request. If a copy has failed already, flushes fail too, because the
// caller may flush instead of waiting.
func (w *Window) started(rank int, err error) error {
	if err != nil {
		w.recordFailedCopy(rank, err)
	}
	return err
}

func (w *Window) recordFailedCopy(rank int, err error) {
	if errors.Is(err, stage.ErrCopy) {
		w.engine.Lock()
		defer w.engine.Unlock()
		w.targetOf(rank).recordFailure(err)
	}
}

// copyMapped has the device copy straight to or from a mapped part, without the lock.
func (t *target) copyMapped(staging *stage.Pool, d direction, buf []byte, at int) error {
	part := t.part
	dst, src := t.countCopy(d, buf, (*part)[at:][:len(buf)])
	t.calls++
	defer t.leave()
	t.w.engine.Unlock()
	err := staging.CopyNow(dst, src)
	t.w.engine.Lock()
	runtime.KeepAlive(part)
	if err != nil {
		return err
	}
	return t.checkOpen() // or else the part may have turned into zeros meanwhile
}

// shift moves data within this rank's own part, in the order in which no piece overwrites one that has yet to be read.
// It keeps the lock, so that no Close returns meanwhile.
func (t *target) shift(staging *stage.Pool, d direction, buf []byte, at int) (err error) {
	dst, src := t.countCopy(d, buf, t.w.local[at:][:len(buf)])
	host := pool.NewBuffer(min(len(buf), staging.Piece()))
	defer host.Free()
	for done := 0; done < len(buf) && err == nil; done += len(host.Bytes) {
		from, n := done, min(len(host.Bytes), len(buf)-done)
		if raw.Address(dst) > raw.Address(src) {
			from = len(buf) - done - n
		}
		if err = staging.CopyNow(host.Bytes, src[from:][:n]); err == nil {
			err = staging.CopyNow(dst[from:], host.Bytes[:n])
		}
	}
	return err
}

// countCopy counts a put or a get that is one copy, and returns the arguments of that.
func (t *target) countCopy(d direction, buf, inPart []byte) (dst, src []byte) {
	if d == getting {
		t.remote.Gets.Add(1, len(buf))
		return buf, inPart
	}
	t.remote.Puts.Add(1, len(buf))
	return inPart, buf
}

// A relayed is a put or a get that passes through a pool, and the relay.Wire for that.
type relayed struct {
	relay.Relay
	x        *transfer
	d        direction
	at       int
	blocking bool
}

func (t *target) startRelay(staging *stage.Pool, d direction, buf []byte, at int, blocking bool) (Request, error) {
	r, way := &relayed{x: t.beginTransfer(), d: d, at: at, blocking: blocking}, stage.In
	if d == putting {
		way, t.lastRelayedPut = stage.Out, r.x.number
	}
	r.x.beginStaged(func() { r.Stop(context.Canceled) })
	r.StartFor(t.peer, staging, way, buf, r)
	return r.x.request()
}

func (r *relayed) Move(piece []byte, at int, done btl.Completion) {
	t := r.x.t
	// The last piece may complete at once, which must not close the remote under start.
	t.calls++
	defer t.leave()
	t.start(r.d, piece, r.at+at, done)
	t.w.engine.Push()
}

func (r *relayed) Withdraw(done btl.Completion) bool { return r.x.t.remote.Cancel(done) > 0 }

func (r *relayed) Done(err error) { r.x.endStaged(err, r.blocking) }

// beginStaged makes x a transfer for which a device copies. stop has it end soon.
func (x *transfer) beginStaged(stop func()) {
	x.stop = stop
	x.t.staged++
}

// endStaged ends such a transfer. A flush learns of its failure just as if the buffer were host memory.
func (x *transfer) endStaged(err error, blocking bool) {
	if !errors.Is(err, context.Canceled) && (!blocking || errors.Is(err, btl.ErrKeyRevoked)) {
		x.t.recordFailure(err)
	}
	x.t.staged--
	x.end(err)
}

// outlastCopies waits for the staged transfers that a failed Close has stopped, because their buffer may be the
// window's own part. It reports whether they have ended in time.
func (w *Window) outlastCopies() bool {
	if !slices.ContainsFunc(w.targets, func(t *target) bool { return t.staged > 0 }) {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), amrdma.RevokeTimeout)
	defer cancel()
	for _, t := range w.targets {
		for t.staged > 0 {
			if w.engine.Wait(ctx, &t.finished, t) != nil && t.staged > 0 {
				return false
			}
		}
	}
	return true
}

// confirmRelayed flushes again, for the pieces of relayed puts that were issued after a flush had started.
func (t *target) confirmRelayed(ctx context.Context) error {
	if err := t.checkOpen(); err != nil || !t.puts.open() {
		return err
	}
	c, issued := t.begin(), t.puts.issued
	t.remote.Flush(c.next())
	err := c.confirm(ctx)
	if err == nil {
		t.puts.confirmed = max(t.puts.confirmed, issued)
	}
	return err
}

// hostCopy returns a copy of src, which is on a device. It needs no lock.
func hostCopy(src []byte) (*pool.Buffer, error) {
	lent := raw.Foreign(uintptr(raw.Address(src)), len(src)) // lets callers keep host memory on their stacks
	host := pool.NewBuffer(len(src))
	if err := device.Copy(host.Bytes, lent); err != nil {
		return host, fmt.Errorf("%w: %w", stage.ErrCopy, err)
	}
	return host, nil
}

// appendDevice is Append for a record on a device. It copies all of that first, so that a failure appends nothing and
// the target's log never waits for this rank's device.
func (w *Window) appendDevice(ctx context.Context, record []byte, rank int) error {
	if !w.has(rank) {
		return w.noMember(rank)
	}
	host, err := hostCopy(record)
	if err == nil {
		err = w.Append(ctx, host.Bytes, rank)
	}
	if !errors.Is(err, btl.ErrMemoryInUse) {
		host.Free()
	}
	return err
}
