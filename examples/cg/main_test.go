package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
)

// serial solves p with the textbook's conjugate gradients.
func serial(p problem) (x []float64, iterations int) {
	n := p.size
	x, r, product := make([]float64, n*n*n), make([]float64, n*n*n), make([]float64, n*n*n)
	for c := range r {
		r[c] = source(c/n/n, c/n%n, c%n)
	}
	d := slices.Clone(r)
	at := func(i, j, k int) float64 {
		if min(i, j, k) < 0 || max(i, j, k) >= n {
			return 0
		}
		return d[(i*n+j)*n+k]
	}
	for goal := p.tolerance * p.tolerance * dot(r, r); iterations < p.iterations && dot(r, r) > goal; iterations++ {
		for c := range product {
			i, j, k := c/n/n, c/n%n, c%n
			product[c] = 6*d[c] - at(i-1, j, k) - at(i+1, j, k) - at(i, j-1, k) - at(i, j+1, k) - at(i, j, k-1) - at(i, j, k+1)
		}
		before := dot(r, r)
		alpha := before / dot(d, product)
		for c := range x {
			x[c] += alpha * d[c]
			r[c] -= alpha * product[c]
		}
		beta := dot(r, r) / before
		for c := range d {
			d[c] = r[c] + beta*d[c]
		}
	}
	return x, iterations
}

func TestAgreesWithSerial(t *testing.T) {
	for _, c := range []struct{ ranks, size, iterations int }{{1, 9, 99}, {2, 1, 99}, {3, 10, 4}, {5, 3, 99}, {6, 11, 99}, {8, 7, 99}, {12, 4, 99}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			p := problem{c.size, 1e-7, c.iterations}
			want, iterations := serial(p)
			var cells atomic.Int64
			testjob.Each(t, testjob.Transports(), c.ranks, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
				v, err := solve(ctx, world, p)
				if v == nil {
					return err
				}
				assert.InDelta(t, iterations, v.iterations, 1)
				assert.Equal(t, iterations < p.iterations, v.residual < 2*p.tolerance, "residual %g", v.residual)
				for at, got := range v.x {
					i, j, k := v.origin[0]+at/v.extent[2]/v.extent[1], v.origin[1]+at/v.extent[2]%v.extent[1], v.origin[2]+at%v.extent[2]
					require.InEpsilon(t, want[(i*p.size+j)*p.size+k], got, 1e-6)
				}
				cells.Add(int64(len(v.x)))
				return err
			})
			assert.EqualValues(t, len(want)*len(testjob.Transports()), cells.Load())
		})
	}
}

func TestStopsWhenOnlyRoundingErrorsAreLeft(t *testing.T) {
	testjob.Each(t, testjob.Transports(), 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		v, err := solve(ctx, world, problem{size: 6, iterations: 500})
		require.NoError(t, err)
		assert.Less(t, v.residual, 1e-9)
		return nil
	})
}
