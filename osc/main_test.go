package osc_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var rankCounts = []int{1, 2, 3, 5, 8}

// A setup is a job's configuration, and the way in which it makes windows.
type setup struct {
	testjob.Config
	maker
}

// A maker says how to make a window. Its zero value is a plain Allocate.
type maker struct{ create, resident bool }

func setupsOf(configs ...testjob.Config) (all []setup) {
	for _, c := range configs {
		all = append(all, setup{Config: c.With("Allocate")}, setup{c.With("Create"), maker{create: true}})
	}
	return all
}

// everySetup covers each way from an origin, or from a worker, to a window's memory.
func everySetup() []setup {
	var all []setup
	for _, s := range setupsOf(testjob.Placements()...) {
		// A worker on another machine can map neither kind of window, so one kind for each transport will do.
		if !strings.Contains(s.Name, offload.Simulated) || s.create == strings.HasPrefix(s.Name, "sm") {
			all = append(all, s)
		}
	}
	// This worker has to hand back whatever it cannot execute at once.
	all = append(all, withBuffer("0", placements()[2:3])...)
	if runtime.GOOS == "linux" {
		sm := testjob.Config{Name: "sm,dpu=local", Options: []mpitest.Option{mpitest.Transports("self", "sm"), mpitest.DPU(settings.DPULocal)}}
		all = append(all,
			setup{sm.With("no-single-copy,Create", mpitest.Setting(settings.NoSingleCopy, "1")), maker{create: true}},
			setup{Config: sm.With("stats,Allocate", mpitest.Setting(settings.Stats, "1"))})
	}
	return all
}

// setupsFor is everySetup for small jobs. Larger ones, which cost more, get half of the placements' setups.
func setupsFor(n int) []setup {
	if n <= 3 {
		return everySetup()
	}
	var some []setup
	for i, c := range testjob.Placements() {
		some = append(some, setupsOf(c)[(i+n)%2])
	}
	return some
}

// placements is for queues, which always allocate.
func placements() (all []setup) {
	for _, c := range testjob.Placements() {
		all = append(all, setup{Config: c})
	}
	return all
}

// residentSetups has every placement, and a worker that has to hand back whatever it cannot execute at once.
func residentSetups() (all []setup) {
	for _, c := range testjob.Placements() {
		all = append(all, setup{c.With("Resident"), maker{resident: true}})
	}
	return append(all, withBuffer("0", all[1:2])...)
}

// andResident adds a worker inside the ranks, one beside them and one on another machine.
func andResident(setups []setup) []setup {
	all := residentSetups()
	return append(setups, all[0], all[2], all[len(all)/2-1])
}

// directSetups is for tests in which the worker has no part.
func directSetups() []setup { return setupsOf(testjob.Transports()...) }

// A member is what a test's body gets.
type member struct {
	*testing.T
	ctx   context.Context
	world *mpi.Comm
	me, n int
	maker
}

// eachJob runs a job for each setup. The ranks of one job share what prepare makes for them.
func eachJob(t *testing.T, setups []setup, n int, prepare func(t *testing.T) func(r member)) {
	t.Helper()
	for _, s := range testjob.Sample(t, setups) {
		t.Run(fmt.Sprintf("%s,n=%d", s.Name, n), func(t *testing.T) {
			body := prepare(t)
			mpitest.Run(t, n, func(ctx context.Context, world *mpi.Comm) error {
				body(member{t, ctx, world, world.Rank(), n, s.maker})
				return nil
			}, s.Options...)
		})
	}
}

func each(t *testing.T, setups []setup, n int, body func(r member)) {
	t.Helper()
	eachJob(t, setups, n, func(*testing.T) func(member) { return body })
}

func (r member) must(err error) {
	r.Helper()
	require.NoError(r, err, "rank %d", r.me)
}

func (r member) barrier() {
	r.Helper()
	r.must(r.world.Barrier(r.ctx))
}

func (r member) next() int     { return (r.me + 1) % r.n }
func (r member) previous() int { return (r.me + r.n - 1) % r.n }

// tell and hear order two ranks by a message.
func (r member) tell(to int) { r.must(mpi.Send[byte](r.ctx, r.world, nil, to, 0)) }

func (r member) hear(from int) {
	_, err := mpi.Recv[byte](r.ctx, r.world, nil, from, 0)
	r.must(err)
}

func (r member) owner() *rank.Rank { return (*rank.Comm)(r.world).Owner() }

// until waits for a condition without calling the library's waits.
func (r member) until(done func() bool) {
	r.Helper()
	for !done() {
		r.must(r.ctx.Err())
		time.Sleep(100 * time.Microsecond)
	}
}

// blocked starts f, and returns once one more goroutine of this rank sleeps waiting for what.
func (r member) blocked(what string, f func() error) <-chan error {
	sleepers := func() int { return strings.Count(r.owner().Describe(), what) }
	before, result := sleepers(), make(chan error, 1)
	go func() { result <- f() }()
	r.until(func() bool { return sleepers() > before || len(result) > 0 })
	require.Empty(r, result, "the call has not waited for %s", what)
	return result
}

// stall keeps this rank from serving anything until the function returned is called.
func (r member) stall() (resume func()) {
	r.owner().Engine.Lock()
	return r.owner().Engine.Unlock
}

// A pause is a time, which rank 0 begins and ends, in which rank 1 is stalled.
type pause struct{ begun, ended chan struct{} }

func newPause() pause { return pause{make(chan struct{}), make(chan struct{})} }

func (p pause) begin(r member) {
	r.tell(1)
	<-p.begun
}

func (p pause) end() { close(p.ended) }

// undergo is rank 1's part.
func (p pause) undergo(r member) {
	r.hear(0)
	defer r.stall()()
	close(p.begun)
	<-p.ended
}

func open[T any](r member, n int) *osc.Window[T] {
	r.Helper()
	var w *osc.Window[T]
	var err error
	switch {
	case r.create:
		w, err = osc.Create(r.ctx, r.world, make([]T, n))
	case r.resident:
		w, err = osc.Allocate[T](r.ctx, r.world, n, osc.Resident())
	default:
		w, err = osc.Allocate[T](r.ctx, r.world, n)
	}
	r.must(err)
	return w
}

// own returns the contents of this rank's part.
func own[T any](r member, w *osc.Window[T]) []T {
	r.Helper()
	if !r.resident {
		return w.Local()
	}
	part := make([]T, w.Len(r.me))
	r.must(w.Get(r.ctx, part, r.me, 0))
	return part
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func tcp() []setup { return setupsOf(testjob.Transports()[0]) }

func second[A any](_ A, err error) error { return err }
