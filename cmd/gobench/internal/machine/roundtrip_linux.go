package machine

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// The median of the bursts is taken, so that an interrupt does not count.
const bursts, tripsPerBurst = 15, 100

// ball is alone in its cache line. It is the same line every time, since the distance depends on the address too.
var ball struct {
	sync.Mutex
	_    cpu.CacheLinePad
	hits atomic.Int64
	_    cpu.CacheLinePad
}

var cores = sync.OnceValues(proc.Cores)

// RoundTrip returns the time in which a cache line goes from the first core to the second and back, or 0 if this process
// cannot use two at once. It takes about a millisecond.
func RoundTrip() time.Duration {
	cores, err := cores()
	if err != nil || len(cores) < 2 || runtime.GOMAXPROCS(0) < 2 {
		return 0
	}
	ball.Lock()
	defer ball.Unlock()
	ball.hits.Store(0)
	var times [2][]time.Duration
	var errs [2]error
	var players sync.WaitGroup
	for player := range 2 {
		players.Go(func() { times[player], errs[player] = play(player, cores[player][0]) })
	}
	players.Wait()
	if errs[0] != nil || errs[1] != nil {
		return 0
	}
	slices.Sort(times[0])
	return times[0][bursts/2] / tripsPerBurst
}

// play makes every other hit from a CPU, and returns the time of each burst.
func play(player, onCPU int) ([]time.Duration, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, bound unix.CPUSet
	bound.Set(onCPU)
	err := unix.SchedGetaffinity(0, &before)
	if err == nil {
		err = unix.SchedSetaffinity(0, &bound)
	}
	// The other player needs its answers even if this one is not bound.
	times := make([]time.Duration, bursts)
	next := int64(player)
	for burst := range times {
		start := time.Now()
		for range tripsPerBurst {
			for ball.hits.Load() != next {
				continue
			}
			ball.hits.Store(next + 1)
			next += 2
		}
		times[burst] = time.Since(start)
	}
	if err != nil {
		return nil, err
	}
	return times, unix.SchedSetaffinity(0, &before)
}
