package cases

import "github.com/gorun-hpc/mpi"

// A kernel is a small application that is written twice: with a one-sided call, and with bucketed Alltoallv. The two
// share their input, their bucketing and their check. This file has what all kernels share.

// exchangeItems is the most items that a rank generates between two exchanges.
const exchangeItems = 1 << 14

// kernel returns the kind for one version of a kernel. Its number is the binary logarithm of the size of a rank's table.
func kernel(setup func(r *rank, bits int) (*workload, error), bits int) kind {
	return kind{setup: setup, param: bits, minParam: 10, maxParam: 26}
}

// A stream is a SplitMix64 generator of a kernel's input.
type stream uint64

// input returns the stream of a rank in the current batch.
func (r *rank) input(rank int) stream { return stream(mix(word(r.seed, rank))) }

func (s *stream) next() uint64 {
	*s += 0x9e3779b97f4a7c15
	return mix(uint64(*s))
}

func mix(v uint64) uint64 {
	v = (v ^ v>>30) * 0xbf58476d1ce4e5b9
	v = (v ^ v>>27) * 0x94d049bb133111eb
	return v ^ v>>31
}

// A layout deals a table out to two ranks, in parts of 2^bits elements.
type layout struct{ bits uint8 }

func (l layout) partLen() int { return 1 << l.bits }

// locate takes an element's owner and its offset there from the low bits of v.
func (l layout) locate(v uint64) (owner, off int) {
	bits := l.bits & 63 // spares the shifts their test for a large count
	return int(v >> bits & 1), int(v & (1<<bits - 1))
}

// global is the inverse of locate.
func (l layout) global(owner, off int) int { return owner<<l.bits + off }

// buckets holds one exchange's items for, or from, each rank.
type buckets[T any] [2][]T

func newBuckets[T any]() *buckets[T] {
	return &buckets[T]{make([]T, 0, exchangeItems), make([]T, 0, exchangeItems)}
}

func (b *buckets[T]) add(rank int, item T) { b[rank] = append(b[rank], item) }

func (b *buckets[T]) reset() { b[0], b[1] = b[0][:0], b[1][:0] }

// resizeLike gives each of b's buckets the length of model's.
func resizeLike[T, M any](b *buckets[T], model *buckets[M]) {
	for rank := range b {
		b[rank] = b[rank][:len(model[rank])]
	}
}

// An inbox receives buckets whose lengths it does not know beforehand.
type inbox[T any] struct {
	from   *buckets[T]
	counts [2]int
}

func newInbox[T any]() *inbox[T] { return &inbox[T]{from: newBuckets[T]()} }

// exchange sends the counts and then the items.
func (in *inbox[T]) exchange(r *rank, send *buckets[T]) error {
	in.counts = [2]int{len(send[0]), len(send[1])}
	if err := mpi.Alltoall(r.ctx, r.world, in.counts[:], in.counts[:]); err != nil {
		return err
	}
	for rank, n := range in.counts {
		in.from[rank] = in.from[rank][:n]
	}
	return deliver(r, send, in.from)
}

// deliver exchanges buckets of known lengths. A rank's bucket for itself is shared with recv, and not copied.
func deliver[T any](r *rank, send, recv *buckets[T]) error {
	recv[r.me] = send[r.me]
	return mpi.Alltoallv(r.ctx, r.world, send[:], recv[:])
}

// owners lists the other rank first, so that its items travel while this rank works on its own.
func (r *rank) owners() [2]int { return [2]int{1 - r.me, r.me} }
