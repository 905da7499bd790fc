package osc_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

type integer interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64 | uintptr
}

type ordered interface{ integer | float32 | float64 }

type number interface {
	ordered | complex64 | complex128
}

type models[T any] map[mpi.Op]func(a, b T) T

func anyModels[T any]() models[T] {
	return models[T]{mpi.Replace: func(_, b T) T { return b }, mpi.NoOp: func(a, _ T) T { return a }}
}

func numberModels[T number]() models[T] {
	m := anyModels[T]()
	m[mpi.Sum], m[mpi.Prod] = func(a, b T) T { return a + b }, func(a, b T) T { return a * b }
	return m
}

func orderedModels[T ordered]() models[T] {
	m := numberModels[T]()
	m[mpi.Min], m[mpi.Max] = func(a, b T) T { return min(a, b) }, func(a, b T) T { return max(a, b) }
	return m
}

func checkInteger[T integer](r member) {
	m := orderedModels[T]()
	m[mpi.And], m[mpi.Or], m[mpi.Xor] = func(a, b T) T { return a & b }, func(a, b T) T { return a | b }, func(a, b T) T { return a ^ b }
	// The top bit tells a signed comparison from an unsigned one.
	top := T(1) << (8*raw.Size[T]() - 1)
	checkType(r, m, []T{5, top | 3, ^T(0), 100, 0}, []T{top | 6, 7, 2, 100, ^T(1)})
}

// checkType applies each operation, by each call, to the elements a with the operands b. Other operations must be refused.
func checkType[T comparable](r member, m models[T], a, b []T) {
	n, to := len(a), r.next()
	w := open[T](r, 4*n)
	offs, got := make([]int, n), make([]T, n)
	for i := range offs {
		offs[i] = 3*n + i
	}
	for _, op := range append([]mpi.Op{0, 99}, integerOps...) {
		if m[op] == nil {
			assert.ErrorContains(r, w.Accumulate(r.ctx, b, to, 0, op), "not defined for")
			assert.ErrorContains(r, w.Scatter(r.ctx, b, to, offs, op), "not defined for")
			continue
		}
		r.must(w.Put(r.ctx, slices.Repeat(a, 4), to, 0))
		r.must(w.Flush(r.ctx, to))
		r.must(w.Accumulate(r.ctx, b, to, 0, op))
		r.must(w.Scatter(r.ctx, b, to, offs, op))
		copy(got, b)
		r.must(w.GetAccumulate(r.ctx, got, got, to, n, op))
		assert.Equal(r, a, got, "GetAccumulate %v", op)
		want := make([]T, n)
		for i := range n {
			old, err := w.FetchOp(r.ctx, b[i], to, 2*n+i, op)
			r.must(err)
			assert.Equal(r, a[i], old, "FetchOp %v", op)
			want[i] = m[op](a[i], b[i])
		}
		r.must(w.Fence(r.ctx))
		assert.Equal(r, slices.Repeat(want, 4), own(r, w), "%v", op)
		r.must(w.Gather(r.ctx, got, to, offs))
		assert.Equal(r, want, got, "Gather")
		r.barrier()
	}
	r.must(w.Put(r.ctx, a, to, 0))
	r.must(w.Flush(r.ctx, to))
	for _, step := range [][3]T{{b[1], b[0], a[1]}, {a[1], b[1], a[1]}, {a[1], a[0], b[1]}} {
		found, err := w.CompareSwap(r.ctx, step[0], step[1], to, 1)
		if size := raw.Size[T](); size > 8 || size&(size-1) != 0 {
			assert.ErrorContains(r, err, "not an aligned word")
		} else if assert.NoError(r, err) {
			assert.Equal(r, step[2], found, "CompareSwap")
		}
	}
	r.must(w.Close(r.ctx))
}

func TestEveryNumericType(t *testing.T) {
	each(t, andResident(everySetup()), 2, func(r member) {
		for _, check := range []func(member){
			checkInteger[int], checkInteger[int8], checkInteger[int16], checkInteger[int32], checkInteger[int64], checkInteger[uintptr],
			checkInteger[uint], checkInteger[uint8], checkInteger[uint16], checkInteger[uint32], checkInteger[uint64],
		} {
			check(r)
		}
		checkType(r, orderedModels[float32](), []float32{1.5, -2, 3e9}, []float32{-0.25, -7, 1})
		checkType(r, orderedModels[float64](), []float64{1.5, -2, 3e99}, []float64{-0.25, -7, 1})
		checkType(r, numberModels[complex64](), []complex64{1 + 2i, -3i, 4}, []complex64{2 - 1i, 0.5, 1i})
		checkType(r, numberModels[complex128](), []complex128{1 + 2i, -3i, 4}, []complex128{2 - 1i, 0.5, 1i})
	})
}

type half interface {
	mpi.Float16 | mpi.BFloat16
	Float32() float32
}

// checkHalf also takes arrays that are as wide as the words on which transports and processors do integer arithmetic.
func checkHalf[H half](r member, h func(float32) H) {
	single, pairs, quads := models[H]{}, models[[2]H]{}, models[[4]H]{}
	for op, wide := range orderedModels[float32]() {
		f := func(a, b H) H { return h(wide(a.Float32(), b.Float32())) }
		single[op] = f
		pairs[op] = func(a, b [2]H) [2]H { return [2]H{f(a[0], b[0]), f(a[1], b[1])} }
		quads[op] = func(a, b [4]H) [4]H { return [4]H{f(a[0], b[0]), f(a[1], b[1]), f(a[2], b[2]), f(a[3], b[3])} }
	}
	// The last of each is subnormal. Nine times over, they fill a vector and leave a rest.
	a, b := [4]H{h(1.5), h(-2), h(2048), 3}, [4]H{h(-0.3), h(-7), h(3), 0x8001}
	checkType(r, single, slices.Repeat(a[:], 9), slices.Repeat(b[:], 9))
	checkType(r, pairs, [][2]H{[2]H(a[:]), [2]H(a[2:])}, [][2]H{[2]H(b[:]), [2]H(b[2:])})
	checkType(r, quads, [][4]H{a, b}, [][4]H{b, a})
}

func TestHalfPrecision(t *testing.T) {
	each(t, append(everySetup(), residentSetups()...), 2, func(r member) {
		checkHalf(r, mpi.NewFloat16)
		checkHalf(r, mpi.NewBFloat16)
	})
}

func TestOtherTypes(t *testing.T) {
	type pair struct{ Key, Value int32 }
	type particle struct {
		Position [3]float64
		Kind     uint8
	}
	// It is longer than any transport's message.
	type page struct{ Words [20001]uint32 }
	pageOf := func(v uint32) (p page) {
		for i := range p.Words {
			p.Words[i] = v + uint32(i)
		}
		return p
	}
	each(t, andResident(everySetup()), 2, func(r member) {
		logic := anyModels[bool]()
		logic[mpi.And], logic[mpi.Or], logic[mpi.Xor] = func(a, b bool) bool { return a && b }, func(a, b bool) bool { return a || b }, func(a, b bool) bool { return a != b }
		checkType(r, logic, []bool{true, false, true, false}, []bool{true, true, false, false})

		vectors := models[[3]float32]{}
		for op, f := range orderedModels[float32]() {
			vectors[op] = func(a, b [3]float32) [3]float32 { return [3]float32{f(a[0], b[0]), f(a[1], b[1]), f(a[2], b[2])} }
		}
		checkType(r, vectors, [][3]float32{{1, 2, 3}, {4, 5, 6}}, [][3]float32{{3, 2, 1}, {-1, 9, 0}})

		checkType(r, anyModels[pair](), []pair{{1, 2}, {3, 4}}, []pair{{5, 6}, {3, 8}})
		checkType(r, anyModels[particle](), []particle{{Kind: 1}, {Position: [3]float64{1, 2, 3}}}, []particle{{Kind: 2}, {Kind: 3}})
		checkType(r, anyModels[page](), []page{pageOf(1), pageOf(2)}, []page{pageOf(3), pageOf(4)})
	})
}

// checkContendedSum has every rank add to the same neighbouring elements by every call at once.
func checkContendedSum[T number](r member, one T) {
	checkContended(r, one, func(n int) (sum T) {
		for range n {
			sum += one
		}
		return sum
	})
}

// checkContended is checkContendedSum for a type whose sum of n ones is times(n).
func checkContended[T any](r member, one T, times func(n int) T) {
	const rounds = 20
	w := open[T](r, 5)
	ones, offs := []T{one, one, one}, []int{1, 2, 3}
	var adders sync.WaitGroup
	for _, add := range []func() error{
		func() error { return w.Accumulate(r.ctx, ones, 0, 1, mpi.Sum) },
		func() error { return w.GetAccumulate(r.ctx, ones, make([]T, 3), 0, 1, mpi.Sum) },
		func() error { return w.Scatter(r.ctx, ones, 0, offs, mpi.Sum) },
		func() error { return second(w.FetchOp(r.ctx, one, 0, 2, mpi.Sum)) },
	} {
		adders.Go(func() {
			for range rounds {
				assert.NoError(r, add())
			}
		})
	}
	adders.Wait()
	r.must(w.Fence(r.ctx))
	if each := rounds * r.n; r.me == 0 {
		assert.Equal(r, []T{times(0), times(3 * each), times(4 * each), times(3 * each), times(0)}, own(r, w))
	}
	r.must(w.Close(r.ctx))
}

func TestUpdatesAreAtomicAgainstEachOther(t *testing.T) {
	each(t, andResident(everySetup()), 3, func(r member) {
		checkContendedSum[int8](r, 3)
		checkContendedSum[uint16](r, 999)
		checkContendedSum[int32](r, -1)
		checkContendedSum[uint64](r, 1<<40)
		checkContendedSum[float32](r, 0.5)
		checkContendedSum[float64](r, 0.25)
		checkContendedSum[complex128](r, 1-2i)
		checkContended(r, mpi.NewFloat16(1), func(n int) mpi.Float16 { return mpi.NewFloat16(float32(n)) })
		checkContended(r, mpi.NewBFloat16(1), func(n int) mpi.BFloat16 { return mpi.NewBFloat16(float32(n)) })
	})
}
