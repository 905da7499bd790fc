package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/gorun-hpc/mpi"
)

// A problem is a cube, and when to stop solving it.
type problem struct {
	size       int
	tolerance  float64
	iterations int
}

// source is the right-hand side. It has no symmetry that would shorten the solve.
func source(i, j, k int) float64 { return float64(1 + (i+2*j+3*k)%5) }

// A solver has the vectors of the pipelined conjugate gradients of Ghysels and Vanroose, without a preconditioner.
type solver struct {
	*block
	// With the matrix A and the right-hand side b: r = b-Ax, w = Ar, q = Aw, s = Ap and z = As. Only w is padded.
	b, x, r, w, q, p, s, z []float64

	iterations int
	residual   float64
	took       time.Duration
}

// solve is collective. It returns nil on a rank that has no cells.
func solve(ctx context.Context, world *mpi.Comm, p problem) (*solver, error) {
	grid, err := gridFor(ctx, world, p.size)
	if grid == nil {
		return nil, err
	}
	b, err := newBlock(ctx, grid, p.size)
	if err != nil {
		return nil, err
	}
	v := newSolver(b)
	if err := grid.Barrier(ctx); err != nil {
		return nil, err
	}
	start := time.Now()
	if err := v.iterate(ctx, p); err != nil {
		return nil, err
	}
	v.took = time.Since(start)
	if err := v.measureResidual(ctx); err != nil {
		return nil, err
	}
	return v, grid.Close(ctx)
}

// stagger shifts the vectors against each other. Large allocations begin on a page, so a pass over all of them would
// otherwise keep hitting one set of the cache.
const stagger = 72

func newSolver(b *block) *solver {
	v := &solver{block: b, w: b.padded()}
	cells := b.extent[0] * b.extent[1] * b.extent[2]
	for i, vector := range []*[]float64{&v.b, &v.x, &v.r, &v.q, &v.p, &v.s, &v.z} {
		*vector = make([]float64, i*stagger+cells)[i*stagger:]
		clear(*vector) // takes the page faults before the clock starts
	}
	for i := range b.extent[0] {
		for j := range b.extent[1] {
			at, _ := b.row(i, j)
			for k := range b.extent[2] {
				v.b[at+k] = source(b.origin[0]+i, b.origin[1]+j, b.origin[2]+k)
			}
		}
	}
	copy(v.r, v.b)
	b.pad(v.w, v.r)
	return v
}

// iterate improves x, which starts at zero.
func (v *solver) iterate(ctx context.Context, p problem) error {
	if err := v.multiply(ctx, v.q, v.w); err != nil {
		return err
	}
	v.pad(v.w, v.q)
	dots := []float64{dot(v.r, v.r), dot(v.q, v.r)}
	var alpha, previous, goal float64
	for ; v.iterations < p.iterations; v.iterations++ {
		sum := mpi.Iallreduce(v.grid.Comm, dots, dots, mpi.Sum)
		if err := errors.Join(v.multiply(ctx, v.q, v.w), mpi.WaitAll(ctx, sum)); err != nil {
			return err
		}
		gamma, curvature, beta := dots[0], dots[1], 0.0
		if v.iterations == 0 {
			goal = p.tolerance * p.tolerance * gamma
		} else {
			beta = gamma / previous
			curvature -= beta * gamma / alpha
		}
		// The curvature is positive until rounding errors are all that is left.
		if gamma <= goal || !(curvature > 0) {
			break
		}
		alpha, previous = gamma/curvature, gamma
		dots[0], dots[1] = v.update(alpha, beta)
	}
	return nil
}

// update takes a step in one pass over the vectors, and returns this block's parts of r·r and w·r.
func (v *solver) update(alpha, beta float64) (rr, wr float64) {
	for i := range v.extent[0] {
		for j := range v.extent[1] {
			plain, padded := v.row(i, j)
			rr, wr = v.updateRow(v.w[padded:][:v.extent[2]], plain, alpha, beta, rr, wr)
		}
	}
	return rr, wr
}

func (v *solver) updateRow(w []float64, at int, alpha, beta, rr, wr float64) (_, _ float64) {
	n := len(w)
	x, r, q, p, s, z := v.x[at:][:n], v.r[at:][:n], v.q[at:][:n], v.p[at:][:n], v.s[at:][:n], v.z[at:][:n]
	for k, wk := range w {
		rk, xk := r[k], x[k]
		zk, sk, pk := q[k]+beta*z[k], wk+beta*s[k], rk+beta*p[k]
		z[k], s[k], p[k] = zk, sk, pk
		x[k] = xk + alpha*pk
		rk -= alpha * sk
		wk -= alpha * zk
		r[k], w[k] = rk, wk
		rr += rk * rk
		wr += wk * rk
	}
	return rr, wr
}

// measureResidual computes the residual from x, since r drifts away from it.
func (v *solver) measureResidual(ctx context.Context) error {
	v.pad(v.w, v.x)
	if err := v.multiply(ctx, v.q, v.w); err != nil {
		return err
	}
	for i, b := range v.b {
		v.r[i] = b - v.q[i]
	}
	squares := []float64{dot(v.r, v.r), dot(v.b, v.b)}
	err := mpi.Allreduce(ctx, v.grid.Comm, squares, squares, mpi.Sum)
	v.residual = math.Sqrt(squares[0] / squares[1])
	return err
}

func dot(a, b []float64) (sum float64) {
	for i, x := range b[:len(a)] {
		sum += a[i] * x
	}
	return sum
}
