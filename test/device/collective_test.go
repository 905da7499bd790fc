package device_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/boot"
	mpirank "github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/testenv/testdevice"
)

// A placedLauncher puts its rank on a host of the test's choice.
type placedLauncher struct {
	boot.Launcher
	host string
}

func (l placedLauncher) Job() boot.Job {
	job := l.Launcher.Job()
	job.Host = l.host
	return job
}

// onHosts runs f on a rank for each letter of hosts, with small pools. The job outlives a rank that fails.
func onHosts(t *testing.T, transports, hosts string, f func(ctx context.Context, world *mpi.Comm)) {
	if runtime.GOOS != "linux" {
		transports = "tcp"
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	group := boot.InProcess(len(hosts), boot.NewSecret(), nil)
	var started, ended sync.WaitGroup
	started.Add(len(hosts))
	for rank, host := range strings.Split(hosts, "") {
		ended.Go(func() {
			values := settings.Values{settings.BTL: "self," + transports, settings.DeviceBuffer: "256KiB"}
			world, err := mpirank.Start(ctx, placedLauncher{group.Launcher(rank), host}, values)
			started.Done()
			started.Wait()
			if !assert.NoError(t, err) {
				return
			}
			f(ctx, (*mpi.Comm)(world))
			if err := world.Owner().Finish(ctx); !errors.Is(err, mpi.ErrClosed) {
				assert.NoError(t, err)
			}
		})
	}
	ended.Wait()
}

// operands are floats whose sums depend on the order.
var operands = sync.OnceValue(func() []float32 {
	r, all := rand.New(rand.NewPCG(1, 2)), make([]float32, 2<<20)
	for i := range all {
		all[i] = r.Float32() * float32(int(1)<<r.IntN(20))
	}
	return all
})

// A trial is one rank's run of a collective on blocks of about n elements.
type trial struct {
	ctx         context.Context
	t           *testing.T
	c           *mpi.Comm
	n, root     int
	nonblocking bool
	// place returns the device for the next buffer, or nil for the host.
	place func() device.Device
	// buffers holds all that the trial has made, with the margins around them.
	buffers [][]float32
}

// buf returns a buffer whose content depends only on the rank and on how many came before it.
func (x *trial) buf(n int) []float32 {
	const margin = 3
	data := operands()[x.c.Rank()*1009+len(x.buffers)*13:][:n+2*margin]
	var whole []float32
	if d := x.place(); d == nil {
		whole = slices.Clone(data)
	} else {
		var err error
		whole, err = device.Allocate[float32](d, len(data))
		assert.NoError(x.t, errors.Join(err, device.Copy(whole, data)))
	}
	x.buffers = append(x.buffers, whole)
	return whole[margin:][:n]
}

func (x *trial) one() []float32 { return x.buf(x.n) }
func (x *trial) all() []float32 { return x.buf(x.n * x.c.Size()) }

func (x *trial) own(all []float32) []float32 { return all[x.c.Rank()*x.n:][:x.n] }

// length returns that of the block between two ranks in a v-collective.
func (x *trial) length(a, b int) int { return []int{x.n, x.n / 3, x.n + 1, 0}[(a+b)%4] }

// mine returns this rank's block in a v-collective that has one for each rank, and rows the blocks that go with a rank.
func (x *trial) mine() []float32 { return x.buf(x.length(x.c.Rank(), 0)) }

func (x *trial) rows(with int) (rows [][]float32) {
	for rank := range x.c.Size() {
		rows = append(rows, x.buf(x.length(rank, with)))
	}
	return rows
}

// cut is rows in one buffer, with a gap after every other block.
func (x *trial) cut(with int) (rows [][]float32) {
	rest := x.buf((x.n + 2) * x.c.Size())
	for rank := range x.c.Size() {
		n := x.length(rank, with)
		rows, rest = append(rows, rest[:n]), rest[n+rank%2:]
	}
	return rows
}

// either runs the blocking or the nonblocking form.
func (x *trial) either(blocking func() error, start func() mpi.Request) error {
	if !x.nonblocking {
		return blocking()
	}
	_, err := start().Wait(x.ctx)
	return err
}

func plain[S, R any](x *trial, send S, recv R, f func(context.Context, *mpi.Comm, S, R) error, start func(*mpi.Comm, S, R) mpi.Request) error {
	return x.either(func() error { return f(x.ctx, x.c, send, recv) }, func() mpi.Request { return start(x.c, send, recv) })
}

func with[S, R, A any](
	x *trial, send S, recv R, arg A, f func(context.Context, *mpi.Comm, S, R, A) error, start func(*mpi.Comm, S, R, A) mpi.Request,
) error {
	return x.either(func() error { return f(x.ctx, x.c, send, recv, arg) }, func() mpi.Request { return start(x.c, send, recv, arg) })
}

func (x *trial) reduce(send, recv []float32) error {
	return x.either(func() error { return mpi.Reduce(x.ctx, x.c, send, recv, mpi.Sum, x.root) },
		func() mpi.Request { return mpi.Ireduce(x.c, send, recv, mpi.Sum, x.root) })
}

// skew shows the order of its operands.
func skew(a, b float32) float32 { return a/2 + b }

type collectiveCase struct {
	name string
	run  func(x *trial) error
}

var collectiveCases = []collectiveCase{
	{"Bcast", func(x *trial) error {
		buf := x.all()
		return x.either(func() error { return mpi.Bcast(x.ctx, x.c, buf, x.root) }, func() mpi.Request { return mpi.Ibcast(x.c, buf, x.root) })
	}},
	{"Gather", func(x *trial) error { return with(x, x.one(), x.all(), x.root, mpi.Gather, mpi.Igather) }},
	{"Gather in place", func(x *trial) error { b := x.all(); return with(x, x.own(b), b, x.root, mpi.Gather, mpi.Igather) }},
	{"Gatherv", func(x *trial) error { return with(x, x.mine(), x.rows(0), x.root, mpi.Gatherv, mpi.Igatherv) }},
	{"Scatter", func(x *trial) error { return with(x, x.all(), x.one(), x.root, mpi.Scatter, mpi.Iscatter) }},
	{"Scatter in place", func(x *trial) error { b := x.all(); return with(x, b, x.own(b), x.root, mpi.Scatter, mpi.Iscatter) }},
	{"Scatter across blocks", func(x *trial) error {
		b := x.all()
		return with(x, b, b[min(x.n/3, len(b)-x.n):][:x.n], x.root, mpi.Scatter, mpi.Iscatter)
	}},
	{"Scatterv", func(x *trial) error { return with(x, x.rows(0), x.mine(), x.root, mpi.Scatterv, mpi.Iscatterv) }},
	{"Allgather", func(x *trial) error { return plain(x, x.one(), x.all(), mpi.Allgather, mpi.Iallgather) }},
	{"Allgather in place", func(x *trial) error { b := x.all(); return plain(x, x.own(b), b, mpi.Allgather, mpi.Iallgather) }},
	{"Allgather across blocks", func(x *trial) error {
		b := x.all()
		return plain(x, b[min(x.n/3, len(b)-x.n):][:x.n], b, mpi.Allgather, mpi.Iallgather)
	}},
	{"Allgatherv", func(x *trial) error { return plain(x, x.mine(), x.rows(0), mpi.Allgatherv, mpi.Iallgatherv) }},
	{"Allgatherv in place", func(x *trial) error {
		b := x.cut(0)
		return plain(x, b[x.c.Rank()], b, mpi.Allgatherv, mpi.Iallgatherv)
	}},
	{"Alltoall", func(x *trial) error { return plain(x, x.all(), x.all(), mpi.Alltoall, mpi.Ialltoall) }},
	{"Alltoall in place", func(x *trial) error { b := x.all(); return plain(x, b, b, mpi.Alltoall, mpi.Ialltoall) }},
	{"Alltoallv", func(x *trial) error {
		return plain(x, x.rows(x.c.Rank()), x.rows(x.c.Rank()), mpi.Alltoallv, mpi.Ialltoallv)
	}},
	{"Alltoallv in place", func(x *trial) error { b := x.cut(x.c.Rank()); return plain(x, b, b, mpi.Alltoallv, mpi.Ialltoallv) }},
	{"Allreduce", func(x *trial) error { return with(x, x.all(), x.all(), mpi.Sum, mpi.Allreduce, mpi.Iallreduce) }},
	{"Allreduce in place", func(x *trial) error { b := x.all(); return with(x, b, b, mpi.Sum, mpi.Allreduce, mpi.Iallreduce) }},
	{"AllreduceFunc", func(x *trial) error { return mpi.AllreduceFunc(x.ctx, x.c, x.one(), x.one(), skew) }},
	{"AllreduceSlices in place", func(x *trial) error {
		b := x.one()
		return mpi.AllreduceSlices(x.ctx, x.c, b, b, func(acc, next []float32) {
			for i := range acc {
				acc[i] = skew(acc[i], next[i])
			}
		})
	}},
	{"Reduce", func(x *trial) error { return x.reduce(x.all(), x.all()) }},
	{"Reduce in place", func(x *trial) error { b := x.one(); return x.reduce(b, b) }},
	{"ReduceFunc", func(x *trial) error { return mpi.ReduceFunc(x.ctx, x.c, x.one(), x.one(), skew, x.root) }},
	{"ReduceScatter", func(x *trial) error { return with(x, x.all(), x.one(), mpi.Sum, mpi.ReduceScatter, mpi.IreduceScatter) }},
	{"ReduceScatterFunc in place", func(x *trial) error { b := x.all(); return mpi.ReduceScatterFunc(x.ctx, x.c, b, x.own(b), skew) }},
	{"ReduceScatterv", func(x *trial) error {
		return with(x, x.rows(0), x.mine(), mpi.Sum, mpi.ReduceScatterv, mpi.IreduceScatterv)
	}},
	{"Scan", func(x *trial) error { return with(x, x.one(), x.one(), mpi.Sum, mpi.Scan, mpi.Iscan) }},
	{"ScanFunc in place", func(x *trial) error { b := x.one(); return mpi.ScanFunc(x.ctx, x.c, b, b, skew) }},
	{"Exscan in place", func(x *trial) error { b := x.one(); return with(x, b, b, mpi.Sum, mpi.Exscan, mpi.Iexscan) }},
	{"ExscanFunc", func(x *trial) error { return mpi.ExscanFunc(x.ctx, x.c, x.one(), x.one(), skew) }},
}

// compare runs a collective on host buffers, and then on those that place chooses. Every byte must end the same.
func (x trial) compare(k collectiveCase) {
	want, got := x, x
	want.place = func() device.Device { return nil }
	what := fmt.Sprintf("%s of %d to %d on rank %d", k.name, x.n, x.root, x.c.Rank())
	assert.NoError(x.t, k.run(&want), what)
	assert.NoError(x.t, k.run(&got), what)
	for i, buf := range got.buffers {
		if d, _ := device.Of(buf); d != nil {
			buf = download(x.t, buf)
			assert.NoError(x.t, device.Free(got.buffers[i]))
		}
		assert.True(x.t, bytes.Equal(raw.Bytes(want.buffers[i]), raw.Bytes(buf)), "%s: buffer %d", what, i)
	}
}

type collectiveJob struct {
	transports, hosts string
	lengths           []int
}

// The blocks lie on either side of 256 bytes, 2 KiB, 32 KiB in all, a share of a post, a post, a window and a pass.
var smallBlocks, mediumBlocks = []int{0, 2, 64, 65, 513}, []int{2100, 8193}

// collectiveJobs has one over ucx too, in a build with that tag.
var collectiveJobs = []collectiveJob{
	{"tcp", "a", []int{1, 70_001}},
	{"sm", "aa", slices.Concat(smallBlocks, mediumBlocks, []int{32_768, 200_001})},
	{"tcp", "aa", slices.Concat(smallBlocks, mediumBlocks, []int{70_001})},
	{"sm", "aaa", slices.Concat(smallBlocks, mediumBlocks, []int{33_001})},
	{"tcp", "abcde", slices.Concat(smallBlocks, mediumBlocks)},
	{"sm,tcp", "abacb", slices.Concat(smallBlocks, mediumBlocks)},
	{"sm,tcp", "aabc", []int{70_001}},
}

func TestCollectivesEqualThoseOnTheHost(t *testing.T) {
	t.Parallel()
	eachDevice(t, func(t *testing.T, d device.Device) {
		other := testdevice.New("other")
		for _, job := range collectiveJobs {
			t.Run(job.transports+","+job.hosts, func(t *testing.T) {
				t.Parallel()
				onHosts(t, job.transports, job.hosts, func(ctx context.Context, world *mpi.Comm) {
					r := rand.New(rand.NewPCG(3, uint64(world.Rank())))
					places := []func() device.Device{
						func() device.Device { return d },
						func() device.Device { return []device.Device{d, d, other, nil, nil}[r.IntN(5)] },
					}
					for i, n := range job.lengths {
						for j, k := range collectiveCases {
							if testing.Short() && (i+j/2+len(job.hosts))%4 != 0 {
								continue
							}
							x := trial{ctx: ctx, t: t, c: world, n: n, root: (i/2 + j) % world.Size(), nonblocking: r.IntN(2) == 0}
							x.place = places[(i+j+len(job.hosts))%2]
							x.compare(k)
						}
					}
				})
			})
		}
	})
}
