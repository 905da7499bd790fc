package mpi

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Allreduce combines the ranks' send buffers, element by element, and stores the result in every
// rank's recv. send and recv may be the same slice. A floating-point result has the same bits on
// every rank, and in every run with the same length and number of ranks.
func Allreduce[T any](ctx context.Context, c *Comm, send, recv []T, op Op) error {
	t, err := datatype.Of[T]()
	out, in := raw.Bytes(send), raw.Bytes(recv)
	if err != nil || !c.valid() || t.Kernel(datatype.Op(op)) == nil || len(in) != len(out) || raw.Overlap(out, in) && &out[0] != &in[0] {
		return allreduce(ctx, c, send, recv, byOp(op), nil) // which says what is wrong
	}
	rank := c.core().Owner()
	rank.Engine.Lock()
	err = c.core().Group().Allreduce(ctx, t, datatype.Op(op), len(send), out, in)
	rank.Engine.Unlock()
	if err != nil {
		return wrap.Op(coll.KindAllreduce.String(), err)
	}
	return nil
}

// AllreduceFunc is [Allreduce] with f as the operation. f must be associative, but need not
// be commutative: a always comes from lower ranks than b. It runs on the caller's goroutine.
func AllreduceFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T) error {
	return allreduce(ctx, c, send, recv, &coll.Signature{Name: "AllreduceFunc"}, f)
}

func allreduce[T any](ctx context.Context, c *Comm, send, recv []T, sig *coll.Signature, f function[T]) error {
	sig.Kind, sig.Len = coll.KindAllreduce, len(send)
	r, err := reducer(sig, f, f.apply)
	return c.collective(ctx, sig, first(err, checkResult(send, recv)), func(call *coll.Call) {
		coll.Allreduce(call, r, raw.Bytes(send), raw.Bytes(recv))
	})
}

// Reduce is [Allreduce] with a result at the root only. The other ranks' recv is ignored.
func Reduce[T any](ctx context.Context, c *Comm, send, recv []T, op Op, root int) error {
	return reduce(ctx, c, send, recv, byOp(op), nil, root)
}

// ReduceFunc is [Reduce] with a function, as in [AllreduceFunc].
func ReduceFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T, root int) error {
	return reduce(ctx, c, send, recv, &coll.Signature{Name: "ReduceFunc"}, f, root)
}

func reduce[T any](ctx context.Context, c *Comm, send, recv []T, sig *coll.Signature, f function[T], root int) error {
	sig.Kind, sig.Len, sig.Root = coll.KindReduce, len(send), root
	r, err := reducer(sig, f, f.apply)
	err = first(err, c.checkRoot(root))
	if err == nil && c.Rank() == root {
		err = checkResult(send, recv)
	}
	return c.collective(ctx, sig, err, func(call *coll.Call) {
		coll.Reduce(call, r, raw.Bytes(send), raw.Bytes(recv), root)
	})
}

// ReduceScatter combines the ranks' send buffers, cuts the result into equal parts, and stores
// the i-th in rank i's recv. recv may be the rank's own part of send.
func ReduceScatter[T any](ctx context.Context, c *Comm, send, recv []T, op Op) error {
	return reduceScatter(ctx, c, send, recv, byOp(op), nil)
}

// ReduceScatterFunc is [ReduceScatter] with a function, as in [AllreduceFunc].
func ReduceScatterFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T) error {
	return reduceScatter(ctx, c, send, recv, &coll.Signature{Name: "ReduceScatterFunc"}, f)
}

func reduceScatter[T any](ctx context.Context, c *Comm, send, recv []T, sig *coll.Signature, f function[T]) error {
	sig.Kind, sig.Len = coll.KindReduceScatter, len(recv)
	r, err := reducer(sig, f, f.apply)
	err = first(err, c.checkEach("send", len(send), len(recv)))
	if err == nil && c.valid() {
		err = checkOverlap(send, recv, send[c.Rank()*len(recv):])
	}
	return c.collective(ctx, sig, err, func(call *coll.Call) {
		coll.ReduceScatter(call, r, equalBlocks(send, len(recv)), raw.Bytes(recv))
	})
}

// ReduceScatterv is [ReduceScatter] for lengths that vary: the ranks' send[i] are combined
// into rank i's recv, which must be just as long, and may be that rank's send[i].
func ReduceScatterv[T any](ctx context.Context, c *Comm, send [][]T, recv []T, op Op) error {
	sig := byOp(op)
	sig.Kind, sig.Len = coll.KindReduceScatterv, digestLengths(send)
	r, err := reducer[T](sig, nil, nil)
	err = first(err, checkBlocks(c, "send", send, "recv", len(recv)))
	for i := 0; err == nil && i < len(send); i++ {
		var inPlace []T
		if i == c.Rank() {
			inPlace = send[i]
		}
		err = checkOverlap(send[i], recv, inPlace)
	}
	return c.collective(ctx, sig, err, func(call *coll.Call) {
		coll.ReduceScatter(call, r, blocks(send), raw.Bytes(recv))
	})
}

// Scan stores in rank i's recv the combination of the send buffers of ranks 0 to i.
// send and recv may be the same slice.
func Scan[T any](ctx context.Context, c *Comm, send, recv []T, op Op) error {
	return scan(ctx, c, send, recv, byOp(op), nil, coll.KindScan)
}

// ScanFunc is [Scan] with a function, as in [AllreduceFunc].
func ScanFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T) error {
	return scan(ctx, c, send, recv, &coll.Signature{Name: "ScanFunc"}, f, coll.KindScan)
}

// Exscan is [Scan] over ranks 0 to i-1. It leaves rank 0's recv as it was.
func Exscan[T any](ctx context.Context, c *Comm, send, recv []T, op Op) error {
	return scan(ctx, c, send, recv, byOp(op), nil, coll.KindExscan)
}

// ExscanFunc is [Exscan] with a function, as in [AllreduceFunc].
func ExscanFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T) error {
	return scan(ctx, c, send, recv, &coll.Signature{Name: "ExscanFunc"}, f, coll.KindExscan)
}

func scan[T any](ctx context.Context, c *Comm, send, recv []T, sig *coll.Signature, f function[T], kind coll.Kind) error {
	sig.Kind, sig.Len = kind, len(send)
	r, err := reducer(sig, f, f.apply)
	return c.collective(ctx, sig, first(err, checkResult(send, recv)), func(call *coll.Call) {
		coll.Scan(call, r, raw.Bytes(send), raw.Bytes(recv), kind == coll.KindExscan)
	})
}

func byOp(op Op) *coll.Signature { return &coll.Signature{Op: datatype.Op(op)} }

// A function is the application's operation.
type function[T any] func(a, b T) T

func (f function[T]) apply(dst, left, right []byte) {
	d, a, b := datatype.Operands[T](dst, left, right)
	for i := range d {
		d[i] = f(a[i], b[i])
	}
}

// reducer sets sig's type, and returns the reducer for f or, if sig is not that of a Func call, for sig's Op. The
// caller passes f.apply, because a method value that was made here would escape to the heap.
func reducer[T any](sig *coll.Signature, f function[T], apply datatype.Kernel) (coll.Reducer, error) {
	t, err := datatype.Of[T]()
	sig.Type = t
	switch {
	case err != nil:
		return coll.Reducer{}, err
	case f != nil:
		return coll.Reducer{Kernel: apply, Unit: t.Size, UserDefined: true}, nil
	case sig.Name != "":
		return coll.Reducer{}, errNilFunc
	}
	r := coll.Builtin(t, sig.Op)
	if r.Kernel == nil {
		return r, first(t.Check(sig.Op), fmt.Errorf("operation %v is for windows only", sig.Op))
	}
	return r, nil
}

// checkResult checks a recv that must be as long as send, and may be send.
func checkResult[T any](send, recv []T) error {
	if len(recv) != len(send) {
		return checkLen("recv", len(recv), len(send))
	}
	return checkOverlap(send, recv, send)
}
