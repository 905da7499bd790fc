// Cg solves Poisson's equation on a cube with pipelined conjugate gradients.
//
//	gorun -n 4 ./examples/cg [-size N] [-tolerance X] [-iterations N]
//
// The matrix is the 7-point stencil, with 6 on the diagonal and zeros beyond the cube. The ranks form a grid, and each
// keeps a block of the cube. An iteration has one reduction, which overlaps the product with the matrix, and that
// product overlaps its own halo exchange.
//
// It prints the number of iterations, the true residual relative to the right-hand side, and the time of the solve.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"

	"github.com/gorun-hpc/mpi"
)

func main() {
	var p problem
	flag.IntVar(&p.size, "size", 64, "cells along each side")
	flag.Float64Var(&p.tolerance, "tolerance", 1e-8, "the relative residual at which to stop")
	flag.IntVar(&p.iterations, "iterations", 10000, "the most iterations")
	flag.Parse()
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		if p.size < 1 || p.size > 1<<14 || !(p.tolerance >= 0) || p.iterations < 0 || flag.NArg() > 0 {
			return errors.New("usage: cg [-size 1..16384] [-tolerance 0..] [-iterations 0..]")
		}
		s, err := solve(ctx, world, p)
		if err != nil || world.Rank() != 0 {
			return err
		}
		_, err = fmt.Printf("size=%d iterations=%d residual=%.3e seconds=%.6f\n", p.size, s.iterations, s.residual, s.took.Seconds())
		return err
	})
}
