// Package mpitest runs a job's ranks inside go test, as goroutines over the real transports. It takes the place of
// gorun, and gives each rank the communicator that [mpi.Run] would.
package mpitest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// An Option adjusts a job. Without any, it takes its settings from the GORUN_* environment.
// A nil Option does nothing.
type Option func(*config)

type config struct {
	settings settings.Values
	timeout  time.Duration
	warn     func(text string)
}

// Setting gives the setting with the given name, such as "GORUN_BUFFER", a value.
func Setting(name, value string) Option {
	return func(c *config) { c.settings[name] = value }
}

// Transports limits the job to the named transports, as gorun's --btl does.
func Transports(names ...string) Option { return Setting(settings.BTL, strings.Join(names, ",")) }

// DPU places the worker: "off", inside each rank; "local", where it has transports of its own, as under gorun;
// "remote", where it also shares no memory with the ranks, as on a DPU; or at the HOST:PORT of a running godpu.
// With "auto", the default, origins do what they can themselves, and the worker is inside each rank.
//
// A worker in the test's process has one thread on any machine. The setting GORUN_DPU_THREADS changes that, and gives
// "auto" a worker with transports of its own.
//
// If the test binary has procedures, a godpu gets it as the worker. There it runs no tests, but TestMain does run, up
// to flag.Parse or m.Run.
func DPU(placement string) Option { return Setting(settings.DPU, placement) }

// Timeout sets how long the job may take before it counts as stuck. The default is
// two minutes, or less if the test's deadline is nearer.
func Timeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

const (
	defaultTimeout = 2 * time.Minute
	// grace is how long ranks get to return once their context has been cancelled.
	grace = 10 * time.Second
)

// Run runs f as each of n ranks, and returns when all have ended and closed.
//
// If a rank returns an error, panics or calls t.FailNow, the others' context is cancelled and the test fails, naming
// that rank. The same happens if a link between two ranks breaks. If the job gets stuck, the test fails with what each
// rank was waiting for, the stacks of its goroutines outside the library, and any procedure that has not returned.
// The warnings of [mpi.Comm.Close] go to the test's log.
func Run(t testing.TB, n int, f func(ctx context.Context, world *mpi.Comm) error, opts ...Option) {
	t.Helper()
	cfg := config{settings: settings.FromEnviron(os.Environ()), timeout: defaultTimeout}
	cfg.warn = func(text string) { t.Logf("mpitest: warning: %s", text) }
	if test, ok := t.(*testing.T); ok {
		if deadline, ok := test.Deadline(); ok {
			cfg.timeout = min(cfg.timeout, time.Until(deadline)*9/10)
		}
	}
	for _, opt := range opts {
		if opt != nil {
			opt(&cfg)
		}
	}
	if err := run(n, f, cfg); err != nil {
		t.Fatalf("mpitest: %v", err)
	}
}

func run(n int, f func(context.Context, *mpi.Comm) error, cfg config) (err error) {
	if n < 1 {
		return fmt.Errorf("a job needs at least one rank, not %d", n)
	}
	if f == nil {
		return errors.New("nil function")
	}
	j := &job{values: cfg.settings}
	secret := boot.NewSecret()
	j.worker, err = startWorker(n, secret, j.values)
	if err != nil {
		return err
	}
	var roster offload.Roster
	if j.worker != nil {
		defer func() { err = errors.Join(err, j.closeWorker()) }()
		roster = j.worker.Roster()
	}
	j.group = boot.InProcess(n, secret, roster.For)
	j.ctx, j.cancel = context.WithCancel(context.Background())
	defer j.cancel()
	j.group.OnFailure(j.rankFailed)
	j.group.OnWarning(cfg.warn)

	var ranks sync.WaitGroup
	for rank := range n {
		ranks.Go(func() { j.runRank(rank, f) })
	}
	ended := make(chan struct{})
	go func() {
		ranks.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-j.ctx.Done():
	case <-time.After(cfg.timeout):
		j.fail(fmt.Errorf("the job is stuck after %v, in pid %d\n%s%s", cfg.timeout, os.Getpid(), j.group.Describe(), j.describeWorker()))
	}
	select {
	case <-ended:
		return j.firstFailure()
	case <-time.After(grace):
		return fmt.Errorf("%w\nand some ranks ignore their cancelled context", j.firstFailure())
	}
}

var errStopped = errors.New("stopped without returning")

type job struct {
	values settings.Values
	group  *boot.Group
	ctx    context.Context
	cancel context.CancelFunc
	// worker is nil unless the job has one of its own in this process. first is rank 0, which calls any godpu.
	worker *offload.Standalone
	first  atomic.Pointer[rank.Rank]
	// procedureStuck says that the job's failure names a procedure that has not returned.
	procedureStuck bool

	mu      sync.Mutex
	failure error
}

// fail keeps the first failure only: the others follow from it.
func (j *job) fail(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.failure == nil {
		j.failure = err
		j.cancel()
	}
}

func (j *job) rankFailed(rank int, cause error) { j.fail(fmt.Errorf("rank %d: %w", rank, cause)) }

// rankEnded records a rank's own error or panic. That may be the cause of a failure that was recorded earlier, and then
// replaces it, because a rank tells the others that a collective has failed, or that it has closed, before it ends.
func (j *job) rankEnded(id int, err error) {
	j.mu.Lock()
	if rank.TroubleOf(j.failure) == boot.PeerError && rank.TroubleOf(err) == boot.NoTrouble &&
		!errors.Is(err, errStopped) && !errors.Is(err, context.Canceled) {
		j.failure = fmt.Errorf("rank %d: %w", id, err)
	}
	j.mu.Unlock()
	j.rankFailed(id, err)
}

func (j *job) firstFailure() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.failure
}

func (j *job) runRank(id int, f func(context.Context, *mpi.Comm) error) {
	var world *rank.Comm
	// err stays as it is if f ends its goroutine, as t.FailNow does.
	err := errStopped
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
		if err == nil {
			return
		}
		j.rankEnded(id, err)
		j.group.Fail(id, err)
		if world != nil {
			world.Owner().Abort(1, err)
		}
	}()
	world, startErr := rank.Start(j.ctx, j.group.Launcher(id), j.values)
	if startErr != nil {
		err = startErr
		return
	}
	if id == 0 {
		j.first.Store(world.Owner())
	}
	err = f(j.group.Own(j.ctx, id), (*mpi.Comm)(world))
	if err == nil {
		err = world.Owner().Finish(j.ctx)
		if errors.Is(err, mpi.ErrClosed) {
			err = nil // f closed it
		}
	}
}
