package osc

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/procedure"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A Proc is a function that DPU workers run on the parts of resident windows of T. It takes an A and returns an R.
// Its methods are safe from any goroutine.
type Proc[T, A, R any] struct {
	p *procedure.Procedure
}

// NewProc declares a procedure. Call it while a package is initialised, or in any case before mpi.Init or mpi.Run: the
// worker is this same program, and finds the procedure by its name, which has to be unique. A and R hold no pointers,
// take at most 16 KiB each, and may be struct{}. If any of that does not hold, the procedure's methods fail and say why.
//
// f runs once for each argument, on the target's part, in the origin's order, and atomically against every other
// operation on that part. from is the origin's rank in the window. f runs in the worker, perhaps on another machine, so
// it must not keep part, call this library, or count on variables that the ranks have set since Init. The worker's
// thread serves nobody else until it returns.
//
// If f panics, the caller gets an [ErrPanicked] with the stack. f's changes so far stay, and the other arguments are
// still run.
func NewProc[T, A, R any](name string, f func(part []T, from int, arg A) R) *Proc[T, A, R] {
	var loop procedure.Loop
	if f != nil {
		loop = func(b *procedure.Batch) { runBatch(b, f) }
	}
	return &Proc[T, A, R]{procedure.New(name, datatype.KeyOf[T](), datatype.KeyOf[A](), datatype.KeyOf[R](), loop)}
}

// runBatch does as little as it can between two calls, so that the processor overlaps their cache misses.
func runBatch[T, A, R any](b *procedure.Batch, f func([]T, int, A) R) {
	part, from, args := raw.Slice[T](b.Part), b.From, raw.Array[A](b.Args, b.End)
	if len(b.Results) == 0 {
		for i := b.Next; uint(i) < uint(len(args)); i++ {
			b.Next = i
			f(part, from, args[i])
		}
		return
	}
	results := raw.Array[R](b.Results, b.End)[:len(args)]
	for i := b.Next; uint(i) < uint(len(args)); i++ {
		b.Next = i
		results[i] = f(part, from, args[i])
	}
}

// Prefetch tells the worker which element of the part the procedure will use first for an argument, and returns p. The
// worker then fetches those from memory some calls ahead, which pays for a table that no cache holds. Call it
// where the procedure is declared. offset must change nothing. A wrong offset, or a panic, only costs time.
func (p *Proc[T, A, R]) Prefetch(offset func(part []T, arg A) int) *Proc[T, A, R] {
	if p.inner() != nil && offset != nil {
		p.p.SetHint(func(b *procedure.Batch, first int, offsets []int) {
			part, args := raw.Slice[T](b.Part), raw.Array[A](b.Args, b.Count)[first:][:len(offsets)]
			for i := range offsets {
				offsets[i] = offset(part, args[i]) * raw.Size[T]()
			}
		})
	}
	return p
}

func (p *Proc[T, A, R]) inner() *procedure.Procedure {
	if p == nil {
		return nil
	}
	return p.p
}

// Send has the procedure run on a rank's part for each argument, and drops the results. It returns once args has been
// copied, and waits while the worker is behind. The calls are done after a flush, which reports the first panic among
// them.
func (p *Proc[T, A, R]) Send(ctx context.Context, w *Window[T], args []A, rank int) error {
	return wrap.Rank("Send to", rank, w.inner().Send(ctx, p.inner(), raw.Bytes(args), len(args), rank))
}

// Call is Send that waits, and stores the result for args[i] in results[i]. The two are equally long, and may be the
// same slice. An argument that panics has a zero result. If ctx ends, any number of the first arguments may have run,
// or may yet.
func (p *Proc[T, A, R]) Call(ctx context.Context, w *Window[T], args []A, results []R, rank int) error {
	err := checkResults(len(args), len(results))
	if err == nil {
		err = w.inner().Call(ctx, p.inner(), raw.Bytes(args), raw.Bytes(results), len(args), rank)
	}
	return wrap.Rank("Call to", rank, err)
}

// Icall starts a Call. args and results must be left alone until the request has finished. Only Wait reports a panic.
func (p *Proc[T, A, R]) Icall(w *Window[T], args []A, results []R, rank int) Request {
	r := Request{err: checkResults(len(args), len(results)), op: "Icall to", rank: rank}
	if r.err == nil {
		r.inner, r.err = w.inner().StartCall(p.inner(), raw.Bytes(args), raw.Bytes(results), len(args), rank)
	}
	return r
}

func checkResults(args, results int) error {
	if args != results {
		return fmt.Errorf("%d arguments for %d results", args, results)
	}
	return nil
}
