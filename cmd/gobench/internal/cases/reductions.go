package cases

import "github.com/gorun-hpc/mpi"

// allreduce sums float64s, or bytes if the size is no multiple of 8.
func allreduce(r *rank, size int) (*workload, error) {
	if size%8 == 0 {
		return builtInSum[float64](r, size/8), nil
	}
	return builtInSum[uint8](r, size), nil
}

func builtInSum[T float64 | uint8](r *rank, n int) *workload {
	s := newSum[T](r, n)
	return s.workload(func() error { return mpi.Allreduce(r.ctx, r.world, s.out, s.in, mpi.Sum) })
}

func iallreduce(r *rank, _ int) (*workload, error) {
	s := newSum[float64](r, 1)
	return s.workload(func() error {
		_, err := mpi.Iallreduce(r.world, s.out, s.in, mpi.Sum).Wait(r.ctx)
		return err
	}), nil
}

// userSum returns the kind for a sum of float64s by a function of the user's. Its size is rounded down to whole terms.
func userSum(reduce func(s *sum[float64]) error) kind {
	k := ofBlocks(func(r *rank, size int) (*workload, error) {
		s := newSum[float64](r, size/8)
		return s.workload(func() error { return reduce(s) }), nil
	})
	k.minParam = 8
	return k
}

func sumBySlices(s *sum[float64]) error {
	return mpi.AllreduceSlices(s.ctx, s.world, s.out, s.in, func(acc, next []float64) {
		for i, v := range next {
			acc[i] += v
		}
	})
}

func sumByFunc(s *sum[float64]) error {
	return mpi.AllreduceFunc(s.ctx, s.world, s.out, s.in, func(a, b float64) float64 { return a + b })
}

// A sum is a rank's buffers for adding up all ranks' terms.
type sum[T float64 | uint8] struct {
	*rank
	out, in []T
}

func newSum[T float64 | uint8](r *rank, n int) *sum[T] { return &sum[T]{r, make([]T, n), make([]T, n)} }

func (s *sum[T]) term(i int) int { return (int(s.seed) + i) % 23 }

func (s *sum[T]) prepare() error {
	for i := range s.out {
		s.out[i] = T(s.term(i) + s.me)
	}
	return nil
}

func (s *sum[T]) check(int) error {
	ranks := s.world.Size()
	for i, got := range s.in {
		if got != T(s.term(i)*ranks+ranks*(ranks-1)/2) {
			return wrongAt(i)
		}
	}
	return nil
}

func (s *sum[T]) workload(call func() error) *workload { return collective(s.prepare, call, s.check) }
