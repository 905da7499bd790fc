package mpi

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// This file turns the application's functions into the kernels of reductions.

func (c *Comm) runKernel(ctx context.Context, op *coll.Operation, kernel datatype.Kernel) error {
	if !c.valid() {
		return wrap.Op(op.String(), errNilComm)
	}
	engine := c.core().Owner().Engine
	engine.Lock()
	defer engine.Unlock() // the function may panic
	return wrap.Op(op.String(), c.core().Group().RunFunc(ctx, op, kernel))
}

func runFunc[T any](ctx context.Context, c *Comm, op *coll.Operation, f func(a, b T) T) error {
	if f == nil {
		op.Misuse = errNilFunc
	}
	return c.runKernel(ctx, op, func(dst, left, right []byte) {
		d, a, b := datatype.Operands[T](dst, left, right)
		for i := range d {
			d[i] = f(a[i], b[i])
		}
	})
}

// foldStep is how much foldSlices copies before it calls the function, which then finds that in the first cache.
const foldStep = 8 << 10

// foldSlices is the kernel for the function of AllreduceSlices, whose left operand has to be where the result goes.
func foldSlices[T any](f func(acc, next []T), dst, left, right []byte) {
	d, l, r := datatype.Operands[T](dst, left, right)
	if &d[0] == &l[0] {
		f(d[:len(d):len(d)], r[:len(r):len(r)])
		return
	}
	step := max(foldStep/raw.Size[T](), 1)
	var saved []T
	if &d[0] == &r[0] {
		spare := pool.NewBuffer(step * raw.Size[T]())
		defer spare.Free()
		saved = raw.Slice[T](spare.Bytes)
	}
	for from := 0; from < len(d); from += step {
		to := min(from+step, len(d))
		next := r[from:to]
		if saved != nil {
			next = saved[:copy(saved, next)]
		}
		copy(d[from:to], l[from:to])
		f(d[from:to:to], next[:len(next):len(next)])
	}
}
