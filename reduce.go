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
	return c.run(ctx, allreduce(byOp(op), send, recv))
}

// AllreduceFunc is [Allreduce] with f as the operation. f must be associative, but need not
// be commutative: a always comes from lower ranks than b. It runs on the caller's goroutine.
func AllreduceFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T) error {
	return runFunc(ctx, c, allreduce(byFunc("AllreduceFunc"), send, recv), f)
}

// AllreduceSlices is [AllreduceFunc] with a function that combines many elements in one call, which is several times
// faster. f folds next, which comes from higher ranks, into acc, element by element. The two are equally long parts of
// the data, at any offset. f must neither change next nor keep either.
func AllreduceSlices[T any](ctx context.Context, c *Comm, send, recv []T, f func(acc, next []T)) error {
	op := allreduce(byFunc("AllreduceSlices"), send, recv)
	if f == nil {
		op.Misuse = errNilFunc
	}
	return c.runKernel(ctx, op, func(dst, left, right []byte) { foldSlices(f, dst, left, right) })
}

func allreduce[T any](op *coll.Operation, send, recv []T) *coll.Operation {
	describeReduction(op, coll.KindAllreduce, send, recv)
	op.Len = len(send)
	op.Check(checkResult(send, recv))
	return op
}

// Reduce is [Allreduce] with a result at the root only. The other ranks' recv is ignored.
func Reduce[T any](ctx context.Context, c *Comm, send, recv []T, op Op, root int) error {
	return c.run(ctx, reduce(byOp(op), c, send, recv, root))
}

// ReduceFunc is [Reduce] with a function, as in [AllreduceFunc].
func ReduceFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T, root int) error {
	return runFunc(ctx, c, reduce(byFunc("ReduceFunc"), c, send, recv, root), f)
}

func reduce[T any](op *coll.Operation, c *Comm, send, recv []T, root int) *coll.Operation {
	describeReduction(op, coll.KindReduce, send, recv)
	op.Root, op.Len = root, len(send)
	op.Check(c.checkRoot(root))
	if op.Misuse == nil && c.Rank() == root {
		op.Misuse = checkResult(send, recv)
	}
	return op
}

// ReduceScatter combines the ranks' send buffers, cuts the result into equal parts, and stores
// the i-th in rank i's recv. recv may be the rank's own part of send.
func ReduceScatter[T any](ctx context.Context, c *Comm, send, recv []T, op Op) error {
	return c.run(ctx, reduceScatter(byOp(op), c, send, recv))
}

// ReduceScatterFunc is [ReduceScatter] with a function, as in [AllreduceFunc].
func ReduceScatterFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T) error {
	return runFunc(ctx, c, reduceScatter(byFunc("ReduceScatterFunc"), c, send, recv), f)
}

func reduceScatter[T any](op *coll.Operation, c *Comm, send, recv []T) *coll.Operation {
	describeReduction(op, coll.KindReduceScatter, send, recv)
	op.Len = len(recv)
	op.Check(c.checkEach("send", len(send), len(recv)))
	if op.Misuse == nil && c.valid() {
		op.Misuse = checkOverlap(send, recv, send[c.Rank()*len(recv):])
	}
	return op
}

// ReduceScatterv is [ReduceScatter] for lengths that vary: the ranks' send[i] are combined
// into rank i's recv, which must be just as long, and may be that rank's send[i].
func ReduceScatterv[T any](ctx context.Context, c *Comm, send [][]T, recv []T, op Op) error {
	return c.run(ctx, reduceScatterv(byOp(op), c, send, recv))
}

func reduceScatterv[T any](op *coll.Operation, c *Comm, send [][]T, recv []T) *coll.Operation {
	describeReduction(op, coll.KindReduceScatterv, nil, recv)
	op.Sends, op.Len = raw.RowsOf(send), digestLengths(send)
	op.Check(checkBlocks(c, "send", send, "recv", len(recv)))
	for i := 0; op.Misuse == nil && i < len(send); i++ {
		var inPlace []T
		if i == c.Rank() {
			inPlace = send[i]
		}
		op.Misuse = checkOverlap(send[i], recv, inPlace)
	}
	return op
}

// Scan stores in rank i's recv the combination of the send buffers of ranks 0 to i.
// send and recv may be the same slice.
func Scan[T any](ctx context.Context, c *Comm, send, recv []T, op Op) error {
	return c.run(ctx, scan(byOp(op), coll.KindScan, send, recv))
}

// ScanFunc is [Scan] with a function, as in [AllreduceFunc].
func ScanFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T) error {
	return runFunc(ctx, c, scan(byFunc("ScanFunc"), coll.KindScan, send, recv), f)
}

// Exscan is [Scan] over ranks 0 to i-1. It leaves rank 0's recv as it was.
func Exscan[T any](ctx context.Context, c *Comm, send, recv []T, op Op) error {
	return c.run(ctx, scan(byOp(op), coll.KindExscan, send, recv))
}

// ExscanFunc is [Exscan] with a function, as in [AllreduceFunc].
func ExscanFunc[T any](ctx context.Context, c *Comm, send, recv []T, f func(a, b T) T) error {
	return runFunc(ctx, c, scan(byFunc("ExscanFunc"), coll.KindExscan, send, recv), f)
}

func scan[T any](op *coll.Operation, kind coll.Kind, send, recv []T) *coll.Operation {
	describeReduction(op, kind, send, recv)
	op.Len = len(send)
	op.Check(checkResult(send, recv))
	return op
}

func byOp(op Op) *coll.Operation {
	return &coll.Operation{Signature: coll.Signature{Op: datatype.Op(op)}}
}

// byFunc is for the call of the given name, which takes the application's function.
func byFunc(name string) *coll.Operation {
	return &coll.Operation{Signature: coll.Signature{Name: name}}
}

// describeReduction is describe for an operation from byOp or byFunc, and checks the former's Op.
func describeReduction[T any](op *coll.Operation, kind coll.Kind, send, recv []T) {
	describe(op, kind, send, recv)
	if op.Misuse == nil && op.Name == "" && op.Type.Kernel(op.Op) == nil {
		op.Misuse = first(op.Type.Check(op.Op), fmt.Errorf("operation %v is for windows only", op.Op))
	}
}

// checkResult checks a recv that must be as long as send, and may be send.
func checkResult[T any](send, recv []T) error {
	if len(recv) != len(send) {
		return checkLen("recv", len(recv), len(send))
	}
	return checkOverlap(send, recv, send)
}
