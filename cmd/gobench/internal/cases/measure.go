package cases

import (
	"context"
	"runtime"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// A workload is a case that has been set up. Every rank calls each of its functions.
// Work is done in batches of steps, and only run is timed.
type workload struct {
	ops   int           // operations in one step
	limit int           // the most steps in a batch, or 0
	once  bool          // one step is the whole measurement
	lead  time.Duration // how long the origin sleeps before it starts the clock
	// slowest says that a batch takes the longest of the ranks' times, since the origin may finish ahead of the others.
	slowest bool
	// yardstick, if set, is measured first. An operation of either moves that many bytes.
	yardstick *workload
	bytes     int

	prepare, close func() error // either may be nil
	run, check     func(steps int) error
}

// A rank is one process's part in one case.
type rank struct {
	ctx        context.Context
	world      *mpi.Comm
	me         int
	duration   time.Duration
	openDevice func(rank int) (device.Device, error)
	// seed differs from batch to batch, so that stale data fails a check.
	seed uint64
	// worker holds the processes of the worker whose CPU time this rank counts, if any.
	worker []int
	// last is the latest batch, which sizes the next.
	last tally
	// wall is the buffer for the ranks to agree on a batch's time, which so costs no allocation.
	wall [1]int64
}

func newRank(ctx context.Context, world *mpi.Comm, o Options) *rank {
	r := &rank{ctx: ctx, world: world, me: world.Rank(), duration: o.Time, openDevice: o.OpenDevice, worker: localWorker()}
	if o.WorkerPID != 0 && r.me == target {
		r.worker = append(proc.Descendants(o.WorkerPID), o.WorkerPID) // godpu has a process for each job
	}
	return r
}

type tally struct {
	steps int
	wall  time.Duration
	usage
}

type usage struct {
	cpu, workerCPU time.Duration
	allocs         uint64
}

func (r *rank) measure(w *workload) (Result, error) {
	t, err := r.warmAndTime(w)
	if err == nil && w.close != nil {
		err = w.close()
	}
	if err != nil {
		return Result{}, err
	}
	var targetCPU, workers float64
	if r.me == target {
		targetCPU = t.cpu.Seconds()
	}
	if len(r.worker) > 0 {
		workers = 1
	}
	// This also keeps the result back until every rank's last check has passed.
	sums := []float64{targetCPU, t.cpu.Seconds(), t.workerCPU.Seconds(), workers, float64(t.allocs)}
	err = mpi.Allreduce(r.ctx, r.world, sums, sums, mpi.Sum)
	return Result{
		Ops: float64(t.steps) * float64(w.ops), Seconds: t.wall.Seconds(),
		TargetCPU: sums[0], RanksCPU: sums[1], WorkerCPU: sums[2], Workers: sums[3], Allocs: sums[4],
	}, err
}

func (r *rank) warmAndTime(w *workload) (t tally, err error) {
	// Otherwise a collection that the set-up began would run on into the measurement.
	runtime.GC()
	if w.once {
		err = r.batch(w, 1, &t)
		return t, err
	}
	if _, err := r.phase(w, r.duration/8); err != nil {
		return t, err
	}
	return r.phase(w, r.duration)
}

// phase runs batches for about the time d.
func (r *rank) phase(w *workload, d time.Duration) (t tally, err error) {
	for {
		steps := []int{0}
		if r.me == origin && (t.steps == 0 || t.wall < d-d/10) {
			steps[0] = batchSize(r.last, d-t.wall, w.limit)
		}
		if err := mpi.Allreduce(r.ctx, r.world, steps, steps, mpi.Max); err != nil || steps[0] == 0 {
			return t, err
		}
		if err := r.batch(w, steps[0], &t); err != nil {
			return t, err
		}
	}
}

// batchSize returns the number of steps that would take the time left at the last batch's pace.
// It grows by at most a factor of ten, since a short batch is a poor guide.
func batchSize(last tally, left time.Duration, limit int) int {
	steps := int(min(float64(left)/float64(max(last.wall, 1)), 10) * float64(last.steps))
	if limit > 0 {
		steps = min(steps, limit)
	}
	return max(steps, 1)
}

func (r *rank) batch(w *workload, steps int, t *tally) error {
	r.seed++
	if w.prepare != nil {
		if err := w.prepare(); err != nil {
			return err
		}
	}
	allocs := allocations()
	// The CPU clocks are read after this barrier, so that waiting for another rank's check or preparation does not count.
	if err := r.world.Barrier(r.ctx); err != nil {
		return err
	}
	cpu, workerCPU := ownCPU(), cpuOf(r.worker)
	if r.me == origin {
		time.Sleep(w.lead)
	}
	start := time.Now()
	if err := w.run(steps); err != nil {
		return err
	}
	r.last = tally{steps: steps, wall: time.Since(start)}
	if err := r.endBatch(w); err != nil {
		return err
	}
	t.cpu += ownCPU() - cpu
	t.workerCPU += cpuOf(r.worker) - workerCPU
	t.allocs += allocations() - allocs
	t.steps += steps
	t.wall += r.last.wall
	return w.check(steps)
}

// endBatch waits for all ranks, so that no check takes a core from a rank whose clock still runs.
func (r *rank) endBatch(w *workload) error {
	if !w.slowest {
		// A target has nothing to run, and spends the batch here.
		return r.world.Barrier(r.ctx)
	}
	r.wall[0] = int64(r.last.wall)
	err := mpi.Allreduce(r.ctx, r.world, r.wall[:], r.wall[:], mpi.Max)
	r.last.wall = time.Duration(r.wall[0])
	return err
}

func allocations() uint64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.Mallocs
}

// memory finds the largest resident size of ranks that have met in a barrier and then rested.
func memory(r *rank) (Result, error) {
	if err := r.world.Barrier(r.ctx); err != nil {
		return Result{}, err
	}
	time.Sleep(r.duration)
	bytes, err := resident()
	if err != nil {
		return Result{}, err
	}
	most := []int{bytes}
	err = mpi.Allreduce(r.ctx, r.world, most, most, mpi.Max)
	return Result{Resident: float64(most[0])}, err
}
