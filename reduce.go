package mpi

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/elem"
	"github.com/gorun-hpc/mpi/internal/raw"
)

// Allreduce combines the ranks' send buffers, element by element, and stores the result in every
// rank's recv. send and recv may be the same slice. A floating-point result has the same bits on
// every rank, and in every run with the same length and number of ranks.
func Allreduce[T any](ctx context.Context, c *Comm, send, recv []T, op Op) error {
	return allreduce(ctx, c, send, recv, &reduction[T]{op: op})
}

// AllreduceFunc is [Allreduce] with f as the operation. f must be associative, but need not
// be commutative: a always comes from lower ranks than b. It runs on the caller's goroutine.
func AllreduceFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T) error {
	return allreduce(ctx, c, send, recv, &reduction[T]{name: "AllreduceFunc", f: f})
}

func allreduce[T any](ctx context.Context, c *Comm, send, recv []T, r *reduction[T]) error {
	sig, err := r.signature(coll.KindAllreduce, len(send))
	return c.collective(ctx, &sig, first(err, checkResult(send, recv)), func(call *coll.Call) {
		coll.Allreduce(call, r.reducer(sig.Type, r.apply), raw.Bytes(send), raw.Bytes(recv))
	})
}

// Reduce is [Allreduce] with a result at the root only. The other ranks' recv is ignored.
func Reduce[T any](ctx context.Context, c *Comm, send, recv []T, op Op, root int) error {
	return reduce(ctx, c, send, recv, &reduction[T]{op: op}, root)
}

// ReduceFunc is [Reduce] with a function, as in [AllreduceFunc].
func ReduceFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T, root int) error {
	return reduce(ctx, c, send, recv, &reduction[T]{name: "ReduceFunc", f: f}, root)
}

func reduce[T any](ctx context.Context, c *Comm, send, recv []T, r *reduction[T], root int) error {
	sig, err := r.signature(coll.KindReduce, len(send))
	sig.Root = root
	if err = first(err, c.checkRoot(root)); err == nil && c.Rank() == root {
		err = checkResult(send, recv)
	}
	return c.collective(ctx, &sig, err, func(call *coll.Call) {
		coll.Reduce(call, r.reducer(sig.Type, r.apply), raw.Bytes(send), raw.Bytes(recv), root)
	})
}

// ReduceScatter combines the ranks' send buffers, cuts the result into equal parts, and stores
// the i-th in rank i's recv. recv may be the rank's own part of send.
func ReduceScatter[T any](ctx context.Context, c *Comm, send, recv []T, op Op) error {
	return reduceScatter(ctx, c, send, recv, &reduction[T]{op: op})
}

// ReduceScatterFunc is [ReduceScatter] with a function, as in [AllreduceFunc].
func ReduceScatterFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T) error {
	return reduceScatter(ctx, c, send, recv, &reduction[T]{name: "ReduceScatterFunc", f: f})
}

func reduceScatter[T any](ctx context.Context, c *Comm, send, recv []T, r *reduction[T]) error {
	sig, err := r.signature(coll.KindReduceScatter, len(recv))
	if err = first(err, c.checkEach("send", len(send), len(recv))); err == nil && c.valid() {
		err = checkOverlap(send, recv, send[c.Rank()*len(recv):])
	}
	return c.collective(ctx, &sig, err, func(call *coll.Call) {
		coll.ReduceScatter(call, r.reducer(sig.Type, r.apply), equalBlocks(send, len(recv)), raw.Bytes(recv))
	})
}

// ReduceScatterv is [ReduceScatter] for lengths that vary: the ranks' send[i] are combined
// into rank i's recv, which must be just as long, and may be that rank's send[i].
func ReduceScatterv[T any](ctx context.Context, c *Comm, send [][]T, recv []T, op Op) error {
	r := reduction[T]{op: op}
	sig, err := r.signature(coll.KindReduceScatterv, digestLengths(send))
	err = first(err, checkBlocks(c, "send", send, "recv", len(recv)))
	for i := 0; err == nil && i < len(send); i++ {
		var inPlace []T
		if i == c.Rank() {
			inPlace = send[i]
		}
		err = checkOverlap(send[i], recv, inPlace)
	}
	return c.collective(ctx, &sig, err, func(call *coll.Call) {
		coll.ReduceScatter(call, r.reducer(sig.Type, r.apply), blocks(send), raw.Bytes(recv))
	})
}

// Scan stores in rank i's recv the combination of the send buffers of ranks 0 to i.
// send and recv may be the same slice.
func Scan[T any](ctx context.Context, c *Comm, send, recv []T, op Op) error {
	return scan(ctx, c, send, recv, &reduction[T]{op: op}, coll.KindScan)
}

// ScanFunc is [Scan] with a function, as in [AllreduceFunc].
func ScanFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T) error {
	return scan(ctx, c, send, recv, &reduction[T]{name: "ScanFunc", f: f}, coll.KindScan)
}

// Exscan is [Scan] over ranks 0 to i-1. It leaves rank 0's recv as it was.
func Exscan[T any](ctx context.Context, c *Comm, send, recv []T, op Op) error {
	return scan(ctx, c, send, recv, &reduction[T]{op: op}, coll.KindExscan)
}

// ExscanFunc is [Exscan] with a function, as in [AllreduceFunc].
func ExscanFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T) error {
	return scan(ctx, c, send, recv, &reduction[T]{name: "ExscanFunc", f: f}, coll.KindExscan)
}

func scan[T any](ctx context.Context, c *Comm, send, recv []T, r *reduction[T], kind coll.Kind) error {
	sig, err := r.signature(kind, len(send))
	return c.collective(ctx, &sig, first(err, checkResult(send, recv)), func(call *coll.Call) {
		coll.Scan(call, r.reducer(sig.Type, r.apply), raw.Bytes(send), raw.Bytes(recv), kind == coll.KindExscan)
	})
}

// A Loc is a value and where it was found, such as a rank or a global index.
type Loc[T cmp.Ordered] struct {
	Value T
	Index int
}

// MinLoc returns the one with the lesser value or, among equals, the lesser index. As with [Min],
// NaN wins. It is an operation for [AllreduceFunc] and its like.
func MinLoc[T cmp.Ordered](a, b Loc[T]) Loc[T] {
	return pickLoc(a, b, a.Value < b.Value, b.Value < a.Value)
}

// MaxLoc is [MinLoc] for the greater value. Among equals it too takes the lesser index.
func MaxLoc[T cmp.Ordered](a, b Loc[T]) Loc[T] {
	return pickLoc(a, b, a.Value > b.Value, b.Value > a.Value)
}

func pickLoc[T cmp.Ordered](a, b Loc[T], aWins, bWins bool) Loc[T] {
	if aWins == bWins {
		// They are equal or unordered, and cmp.Less puts NaN first.
		bWins = cmp.Less(b.Value, a.Value) || (!cmp.Less(a.Value, b.Value) && b.Index < a.Index)
	}
	if bWins {
		return b
	}
	return a
}

// A reduction is an Op or, if it has the name of a call, the application's function.
type reduction[T any] struct {
	op   Op
	name string
	f    func(a, b T) T
}

var errNilFunc = errors.New("nil function")

// signature also checks that r can combine elements of type T.
func (r *reduction[T]) signature(kind coll.Kind, length int) (coll.Signature, error) {
	t, err := elem.Of[T]()
	switch op := elem.Op(r.op); {
	case err != nil || r.f != nil:
	case r.name != "":
		err = errNilFunc
	case t.Kernel(op) == nil:
		if err = t.Check(op); err == nil {
			err = fmt.Errorf("operation %v is for windows only", op)
		}
	}
	return coll.Signature{Name: r.name, Kind: kind, Op: elem.Op(r.op), Type: t, Len: length}, err
}

// reducer takes r.apply from its caller, on whose stack that method value can stay.
func (r *reduction[T]) reducer(t *elem.Type, apply elem.Kernel) coll.Reducer {
	if r.f != nil {
		return coll.Reducer{Kernel: apply, Unit: t.Size, Foreign: true}
	}
	return coll.Reducer{Kernel: t.Kernel(elem.Op(r.op)), Unit: t.Kind.Size()}
}

func (r *reduction[T]) apply(dst, left, right []byte) {
	d, a, b := elem.Operands[T](dst, left, right)
	for i := range d {
		d[i] = r.f(a[i], b[i])
	}
}

// checkResult checks a recv that must be as long as send, and may be send.
func checkResult[T any](send, recv []T) error {
	if len(recv) != len(send) {
		return checkLen("recv", len(recv), len(send))
	}
	return checkOverlap(send, recv, send)
}
