package mpi_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

var seed = flag.Uint64("seed", 1, "seed of the property tests")

// A trial is one random collective. Every rank draws the same numbers, so each knows all
// the inputs and works out its own result serially.
type trial struct {
	*rand.Rand
	ctx        context.Context
	c          *mpi.Comm
	rank, size int
	// length is about how many elements the collective moves in all.
	length, root int
	inPlace      bool
	salt         uint64
	// With nonblocking, a collective that has that form is only started, and request is set.
	nonblocking bool
	request     mpi.Request
}

func newTrial(ctx context.Context, c *mpi.Comm, r *rand.Rand, length int) *trial {
	return &trial{
		Rand: r, ctx: ctx, c: c, rank: c.Rank(), size: c.Size(), length: length,
		root: r.IntN(c.Size()), inPlace: r.IntN(2) == 0, salt: r.Uint64(),
	}
}

func (tr *trial) call(run func() error, start func() mpi.Request) error {
	if !tr.nonblocking {
		return run()
	}
	tr.request = start()
	return nil
}

// data returns the n elements that the rank from has for the rank to.
func (tr *trial) data(from, to, n int) []uint64 {
	s, x := make([]uint64, n), tr.salt+uint64(from<<8+to)<<40
	for i := range s {
		s[i] = (x+uint64(i))*0x9e3779b97f4a7c15>>7 | 1
	}
	return s
}

// blocks returns f's result for each rank.
func (tr *trial) blocks(f func(rank int) []uint64) [][]uint64 {
	all := make([][]uint64, tr.size)
	for rank := range all {
		all[rank] = f(rank)
	}
	return all
}

// lengths returns a length for each rank: equal, or else uneven with many zeros.
func (tr *trial) lengths(equal bool) []int {
	all := slices.Repeat([]int{(tr.length + tr.size - 1) / tr.size}, tr.size)
	for i := range all {
		if !equal {
			all[i] = tr.IntN(3) * tr.IntN(2*all[i]+1)
		}
	}
	return all
}

// result returns the buffer for a result as long as in.
func (tr *trial) result(in []uint64) []uint64 {
	if tr.inPlace {
		return in
	}
	return make([]uint64, len(in))
}

// An operation is an Op or a function, with its serial model.
type operation struct {
	op mpi.Op
	f  func(a, b uint64) uint64
}

// compose multiplies two affine maps of 32-bit numbers, which is associative and does not commute.
func compose(a, b uint64) uint64 {
	return uint64(uint32(a)*uint32(b)) | uint64(uint32(a>>32)*uint32(b)+uint32(b>>32))<<32
}

var operations = []operation{
	{mpi.Sum, func(a, b uint64) uint64 { return a + b }},
	{mpi.Prod, func(a, b uint64) uint64 { return a * b }},
	{mpi.Max, func(a, b uint64) uint64 { return max(a, b) }},
	{mpi.Xor, func(a, b uint64) uint64 { return a ^ b }},
}

func (tr *trial) operation(custom bool) operation {
	if custom {
		return operation{f: compose}
	}
	return operations[tr.IntN(len(operations))]
}

// fold combines what the ranks below end have for the rank to.
func (tr *trial) fold(o operation, end, to, n int) []uint64 {
	result := tr.data(0, to, n)
	for rank := 1; rank < end; rank++ {
		for i, v := range tr.data(rank, to, n) {
			result[i] = o.f(result[i], v)
		}
	}
	return result
}

// A model runs a collective, or with variant its v or Func form, and returns its result and the right one.
type model func(tr *trial, variant bool) (got, want []uint64, err error)

var models = map[string]model{
	"Bcast": modelBcast, "Gather": modelGather, "Scatter": modelScatter, "Allgather": modelAllgather, "Alltoall": modelAlltoall,
	"Allreduce": modelAllreduce, "Reduce": modelReduce, "ReduceScatter": modelReduceScatter,
	"ReduceScatterv": modelReduceScatterv, "Scan": modelScan, "Exscan": modelExscan, "AllreduceSlices": modelAllreduceSlices,
}

func modelBcast(tr *trial, _ bool) (got, want []uint64, err error) {
	got = tr.data(tr.rank, 0, tr.length)
	return got, tr.data(tr.root, 0, tr.length), tr.call(func() error { return mpi.Bcast(tr.ctx, tr.c, got, tr.root) },
		func() mpi.Request { return mpi.Ibcast(tr.c, got, tr.root) })
}

// gathering returns this rank's send, an empty recv both whole and in blocks, and what recv should become.
func (tr *trial) gathering(uneven bool) (send, recv []uint64, parts [][]uint64, want []uint64) {
	lengths := tr.lengths(!uneven)
	want = slices.Concat(tr.blocks(func(rank int) []uint64 { return tr.data(rank, 0, lengths[rank]) })...)
	recv = make([]uint64, len(want))
	parts = cut(recv, lengths)
	send = tr.data(tr.rank, 0, lengths[tr.rank])
	if tr.inPlace {
		send = append(parts[tr.rank][:0], send...)
	}
	return send, recv, parts, want
}

func cut(s []uint64, lengths []int) (parts [][]uint64) {
	for _, n := range lengths {
		parts, s = append(parts, s[:n]), s[n:]
	}
	return parts
}

func modelGather(tr *trial, uneven bool) (got, want []uint64, err error) {
	send, got, parts, want := tr.gathering(uneven)
	if tr.rank != tr.root {
		got, parts, want = nil, nil, nil
	}
	if uneven {
		return got, want, tr.call(func() error { return mpi.Gatherv(tr.ctx, tr.c, send, parts, tr.root) },
			func() mpi.Request { return mpi.Igatherv(tr.c, send, parts, tr.root) })
	}
	return got, want, tr.call(func() error { return mpi.Gather(tr.ctx, tr.c, send, got, tr.root) },
		func() mpi.Request { return mpi.Igather(tr.c, send, got, tr.root) })
}

func modelAllgather(tr *trial, uneven bool) (got, want []uint64, err error) {
	send, got, parts, want := tr.gathering(uneven)
	if uneven {
		return got, want, tr.call(func() error { return mpi.Allgatherv(tr.ctx, tr.c, send, parts) },
			func() mpi.Request { return mpi.Iallgatherv(tr.c, send, parts) })
	}
	return got, want, tr.call(func() error { return mpi.Allgather(tr.ctx, tr.c, send, got) },
		func() mpi.Request { return mpi.Iallgather(tr.c, send, got) })
}

// dealing returns what this rank has for each rank, both whole and in blocks.
func (tr *trial) dealing(lengths []int) (send []uint64, parts [][]uint64) {
	send = slices.Concat(tr.blocks(func(rank int) []uint64 { return tr.data(tr.rank, rank, lengths[rank]) })...)
	return send, cut(send, lengths)
}

func modelScatter(tr *trial, uneven bool) (got, want []uint64, err error) {
	send, parts := tr.dealing(tr.lengths(!uneven))
	got = tr.result(parts[tr.rank])
	want = tr.data(tr.root, tr.rank, len(got))
	if tr.rank != tr.root {
		send, parts = nil, nil
	}
	if uneven {
		return got, want, tr.call(func() error { return mpi.Scatterv(tr.ctx, tr.c, parts, got, tr.root) },
			func() mpi.Request { return mpi.Iscatterv(tr.c, parts, got, tr.root) })
	}
	return got, want, tr.call(func() error { return mpi.Scatter(tr.ctx, tr.c, send, got, tr.root) },
		func() mpi.Request { return mpi.Iscatter(tr.c, send, got, tr.root) })
}

func modelAlltoall(tr *trial, uneven bool) (got, want []uint64, err error) {
	lengths, incoming := make([][]int, tr.size), make([]int, tr.size)
	for from := range lengths {
		lengths[from] = tr.lengths(!uneven)
		for to := 0; to < from && tr.inPlace; to++ {
			lengths[from][to] = lengths[to][from]
		}
		incoming[from] = lengths[from][tr.rank]
	}
	want = slices.Concat(tr.blocks(func(from int) []uint64 { return tr.data(from, tr.rank, incoming[from]) })...)
	send, parts := tr.dealing(lengths[tr.rank])
	// Ranks need not agree on working in place.
	got = send
	if !tr.inPlace || tr.rank == tr.root {
		got = make([]uint64, len(want))
	}
	if uneven {
		return got, want, tr.call(func() error { return mpi.Alltoallv(tr.ctx, tr.c, parts, cut(got, incoming)) },
			func() mpi.Request { return mpi.Ialltoallv(tr.c, parts, cut(got, incoming)) })
	}
	return got, want, tr.call(func() error { return mpi.Alltoall(tr.ctx, tr.c, send, got) },
		func() mpi.Request { return mpi.Ialltoall(tr.c, send, got) })
}

func modelAllreduce(tr *trial, custom bool) (got, want []uint64, err error) {
	o, send := tr.operation(custom), tr.data(tr.rank, 0, tr.length)
	got, want = tr.result(send), tr.fold(o, tr.size, 0, tr.length)
	if custom {
		return got, want, mpi.AllreduceFunc(tr.ctx, tr.c, send, got, o.f)
	}
	return got, want, tr.call(func() error { return mpi.Allreduce(tr.ctx, tr.c, send, got, o.op) },
		func() mpi.Request { return mpi.Iallreduce(tr.c, send, got, o.op) })
}

func modelAllreduceSlices(tr *trial, custom bool) (got, want []uint64, err error) {
	o, send := tr.operation(custom), tr.data(tr.rank, 0, tr.length)
	got, want = tr.result(send), tr.fold(o, tr.size, 0, tr.length)
	return got, want, mpi.AllreduceSlices(tr.ctx, tr.c, send, got, func(acc, next []uint64) {
		for i := range acc {
			acc[i] = o.f(acc[i], next[i])
		}
	})
}

func modelReduce(tr *trial, custom bool) (got, want []uint64, err error) {
	o, send := tr.operation(custom), tr.data(tr.rank, 0, tr.length)
	if tr.rank == tr.root {
		got, want = tr.result(send), tr.fold(o, tr.size, 0, tr.length)
	}
	if custom {
		err = mpi.ReduceFunc(tr.ctx, tr.c, send, got, o.f, tr.root)
	} else {
		err = tr.call(func() error { return mpi.Reduce(tr.ctx, tr.c, send, got, o.op, tr.root) },
			func() mpi.Request { return mpi.Ireduce(tr.c, send, got, o.op, tr.root) })
	}
	if tr.rank != tr.root {
		return send, tr.data(tr.rank, 0, tr.length), err
	}
	return got, want, err
}

func modelReduceScatter(tr *trial, custom bool) (got, want []uint64, err error) {
	o := tr.operation(custom)
	send, parts := tr.dealing(tr.lengths(true))
	got = tr.result(parts[tr.rank])
	want = tr.fold(o, tr.size, tr.rank, len(got))
	if custom {
		return got, want, mpi.ReduceScatterFunc(tr.ctx, tr.c, send, got, o.f)
	}
	return got, want, tr.call(func() error { return mpi.ReduceScatter(tr.ctx, tr.c, send, got, o.op) },
		func() mpi.Request { return mpi.IreduceScatter(tr.c, send, got, o.op) })
}

func modelReduceScatterv(tr *trial, uneven bool) (got, want []uint64, err error) {
	o := tr.operation(false)
	_, parts := tr.dealing(tr.lengths(!uneven))
	got = tr.result(parts[tr.rank])
	return got, tr.fold(o, tr.size, tr.rank, len(got)), tr.call(func() error { return mpi.ReduceScatterv(tr.ctx, tr.c, parts, got, o.op) },
		func() mpi.Request { return mpi.IreduceScatterv(tr.c, parts, got, o.op) })
}

func modelScan(tr *trial, custom bool) (got, want []uint64, err error) {
	o, send := tr.operation(custom), tr.data(tr.rank, 0, tr.length)
	got, want = tr.result(send), tr.fold(o, tr.rank+1, 0, tr.length)
	if custom {
		return got, want, mpi.ScanFunc(tr.ctx, tr.c, send, got, o.f)
	}
	return got, want, tr.call(func() error { return mpi.Scan(tr.ctx, tr.c, send, got, o.op) },
		func() mpi.Request { return mpi.Iscan(tr.c, send, got, o.op) })
}

func modelExscan(tr *trial, custom bool) (got, want []uint64, err error) {
	o, send := tr.operation(custom), tr.data(tr.rank, 0, tr.length)
	got, want = tr.result(send), tr.fold(o, tr.rank, 0, tr.length)
	if tr.rank == 0 {
		want = slices.Clone(got)
	}
	if custom {
		return got, want, mpi.ExscanFunc(tr.ctx, tr.c, send, got, o.f)
	}
	return got, want, tr.call(func() error { return mpi.Exscan(tr.ctx, tr.c, send, got, o.op) },
		func() mpi.Request { return mpi.Iexscan(tr.c, send, got, o.op) })
}

// checkModels runs both forms of every collective with a random length from each range.
func checkModels(ctx context.Context, c *mpi.Comm, stream uint64, ranges ...[2]int) error {
	r := rand.New(rand.NewPCG(*seed, stream))
	for _, name := range slices.Sorted(maps.Keys(models)) {
		for i := range 2 * len(ranges) {
			bounds, variant := ranges[i/2], i%2 == 1
			tr := newTrial(ctx, c, r, bounds[0]+r.IntN(bounds[1]-bounds[0]+1))
			got, want, err := models[name](tr, variant)
			if err := tr.verdict(name, variant, got, want, err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (tr *trial) verdict(name string, variant bool, got, want []uint64, err error) error {
	if err == nil && !slices.Equal(got, want) {
		err = errors.New("wrong result")
	}
	if err != nil {
		return fmt.Errorf("%s (variant %v, length %d, root %d, in place %v, nonblocking %v, -seed %d): %w",
			name, variant, tr.length, tr.root, tr.inPlace, tr.nonblocking, *seed, err)
	}
	return nil
}

// checkModelsInFlight starts both forms of every collective, with a random length from each range, before it waits for
// any. Each rank makes a few of the calls blocking ones, and waits in an order of its own.
func checkModelsInFlight(ctx context.Context, c *mpi.Comm, stream uint64, ranges ...[2]int) error {
	r, own := rand.New(rand.NewPCG(*seed, stream)), rand.New(rand.NewPCG(*seed, stream<<16+uint64(c.Rank())))
	names := slices.Sorted(maps.Keys(models))
	var waits []func() error
	for _, i := range r.Perm(len(names) * 2 * len(ranges)) {
		name, bounds, variant := names[i%len(names)], ranges[i/len(names)/2], i/len(names)%2 == 1
		tr := newTrial(ctx, c, r, bounds[0]+r.IntN(bounds[1]-bounds[0]+1))
		tr.nonblocking = own.IntN(16) > 0
		got, want, err := models[name](tr, variant)
		waits = append(waits, func() error {
			return tr.verdict(name, variant, got, want, errors.Join(err, second(tr.request.Wait(ctx))))
		})
		if r.IntN(4) == 0 {
			barrier := c.Ibarrier()
			waits = append(waits, func() error { return second(barrier.Wait(ctx)) })
		}
	}
	var failure error
	for _, i := range own.Perm(len(waits)) {
		failure = cmp.Or(failure, waits[i]())
	}
	return failure
}

func TestCollectivesMatchTheSerialModel(t *testing.T) {
	onAllSizes(t, func(ctx context.Context, _ *testing.T, world *mpi.Comm) error {
		// The ranges lie on each side of the sizes at which the algorithms change.
		return checkModels(ctx, world, uint64(world.Size()),
			[2]int{0, 0}, [2]int{1, 1}, [2]int{2, 30}, [2]int{30, 600}, [2]int{4090, 4100}, [2]int{4100, 12000}, [2]int{33000, 40000})
	})
}

func TestCollectivesMatchTheSerialModelOnAnyHosts(t *testing.T) {
	sizes := []int{1, 2, 3, 5, 8, 13}
	if testing.Short() {
		sizes = sizes[:4]
	}
	for _, n := range sizes {
		onPlacements(t, n, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
			stream := uint64(n) + uint64(len(t.Name()))<<8
			assert.NoError(t, checkModels(ctx, world, stream, [2]int{0, 5}, [2]int{5, 600}, [2]int{4000, 40000}))
			assert.NoError(t, checkModelsInFlight(ctx, world, stream, [2]int{0, 30}, [2]int{30, 3000}, [2]int{3000, 20000}))
		})
	}
}

func TestCollectivesOfManySegmentsOnSeveralHosts(t *testing.T) {
	keepGoing(t, bothLevels, []string{"a", "b", "a", "c", "b"}, func(ctx context.Context, world *mpi.Comm) {
		assert.NoError(t, checkModelsInFlight(ctx, world, 0, [2]int{270_000, 280_000}))
	})
}

// A repeated call takes the schedule of the one before, which must not depend on its buffers.
func TestRepeatedCollectivesMatchTheSerialModel(t *testing.T) {
	onPlacements(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		for _, name := range slices.Sorted(maps.Keys(models)) {
			for i := range 24 {
				variant := i/6%2 == 1
				tr := newTrial(ctx, world, rand.New(rand.NewPCG(*seed, uint64(i/3))), []int{4, 3000}[i/12])
				tr.salt, tr.inPlace = uint64(i), i%3 == 1
				got, want, err := models[name](tr, variant)
				assert.NoError(t, tr.verdict(name, variant, got, want, err))
			}
		}
	})
}

func TestCollectivesOfManySegments(t *testing.T) {
	onRanks(t, 3, func(ctx context.Context, _ *testing.T, world *mpi.Comm) error {
		return checkModels(ctx, world, 0, [2]int{400_000, 420_000})
	})
}

// Beyond 16 ranks, the linear algorithms work in several batches, a broadcast has a binary tree, and a host's leader
// reduces for it.
func TestCollectivesOnManyRanks(t *testing.T) {
	onRanks(t, 19, func(ctx context.Context, _ *testing.T, world *mpi.Comm) error {
		return checkModels(ctx, world, 0, [2]int{1, 100}, [2]int{5000, 6000}, [2]int{21000, 22000})
	})
}

// With no buffer every send waits for its receive, which no algorithm may deadlock on.
func TestCollectivesNeedNoBuffering(t *testing.T) {
	var configs []testjob.Config
	for _, c := range testjob.Transports() {
		configs = append(configs, c.With("unbuffered", mpitest.Setting(settings.Buffer, "1")))
	}
	testjob.Each(t, configs, 5, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		c, err := world.Shrink(ctx)
		if err != nil {
			return err
		}
		r := mpi.Isend(c, []int{1}, c.Rank(), 0)
		assert.False(t, r.Test(), "even a small message waits")
		return errors.Join(second(mpi.Recv(ctx, c, []int{0}, c.Rank(), 0)), mpi.WaitAll(ctx, r),
			checkModels(ctx, c, 0, [2]int{0, 20}, [2]int{21000, 22000}), second(mpi.AlltoallValue(ctx, c, make([]string, 5))))
	})
}
