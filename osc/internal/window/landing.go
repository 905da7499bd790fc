package window

import (
	"cmp"
	"context"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// startMoveResidentDevice passes all the data through one host buffer. Pieces would not do, because an operation on a
// resident part is atomic and has the place of its call.
func (w *Window) startMoveResidentDevice(ctx context.Context, d direction, buf []byte, rank, at int, blocking bool) (Request, error) {
	if d == getting {
		return w.startLanding(ctx, buf, rank, at, blocking)
	}
	host, err := hostCopy(buf)
	if err == nil && !blocking {
		return w.startMoveResident(d, host.Bytes, rank, at)
	}
	defer host.Free()
	if err != nil {
		return Request{}, err
	}
	return Request{}, w.moveResident(ctx, d, host.Bytes, rank, wire.Range(at, len(buf)))
}

// A landing is a get from a resident part into host memory, and then the copy to a device.
type landing struct {
	x        *transfer
	staging  *stage.Pool
	dst      []byte
	host     *pool.Buffer
	blocking bool
	// parts counts the requests that have yet to complete, and err is their first failure.
	parts int
	err   error
}

func (w *Window) startLanding(ctx context.Context, dst []byte, rank, at int, blocking bool) (Request, error) {
	l := &landing{dst: dst, host: pool.NewBuffer(len(dst)), blocking: blocking}
	t, err := w.residentTarget(ctx, rank)
	if err != nil {
		return Request{}, err
	}
	defer t.leaveAndUnlock()
	if l.staging, _ = w.rank.Process.Staging.For(dst); l.staging == nil {
		return Request{}, errFreed
	}
	stream := t.streams[Pushed]
	a, err := stream.Access(l)
	if err != nil {
		return Request{}, err
	}
	a.Update(w.typ.Update(datatype.NoOp), wire.Range(at, len(dst)), nil, l.host.Bytes)
	l.x = t.beginTransfer()
	span := a.StartIssued()
	l.parts = span.Len()
	l.x.beginStaged(func() {
		if withdrawn := stream.Withdraw(span); withdrawn > 0 {
			l.parts -= withdrawn - 1
			l.Complete(context.Canceled)
		}
	})
	return l.x.request()
}

// Complete implements btl.Completion.
func (l *landing) Complete(err error) {
	l.err = cmp.Or(l.err, err)
	switch l.parts--; {
	case l.parts > 0:
	case l.err != nil:
		l.end(l.err)
	default:
		l.staging.Copy(stage.In, l.dst, l.host.Bytes, progress.CompletionFunc(l.end))
	}
}

func (l *landing) end(err error) {
	l.host.Free()
	l.x.endStaged(err, l.blocking)
}
