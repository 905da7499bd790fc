package progress

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// oneCPU returns a set with one of the CPUs that the test may use.
func oneCPU(t *testing.T) (one unix.CPUSet) {
	var allowed unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &allowed))
	for cpu := 0; one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	return one
}

// The pacer relies on this to find that its CPU is shared.
func TestTheKernelCountsAYieldThatLetsAnotherThreadRun(t *testing.T) {
	one := oneCPU(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	const turns = 100
	var turn, switches atomic.Int64
	var threads sync.WaitGroup
	for me := range int64(2) {
		threads.Go(func() {
			runtime.LockOSThread() // so that the thread, and its binding, end with the goroutine
			assert.NoError(t, unix.SchedSetaffinity(0, &one))
			before := involuntarySwitches()
			for mine := me; mine < turns; mine += 2 {
				for turn.Load() != mine {
					yieldCPU()
				}
				turn.Add(1)
			}
			switches.Add(involuntarySwitches() - before)
		})
	}
	threads.Wait()
	assert.Greater(t, switches.Load(), int64(turns/2))
}

// inBoundProcess reports whether this process has a single CPU. If not, it runs the test in one that has.
func inBoundProcess(t *testing.T) bool {
	if runtime.NumCPU() == 1 {
		return true
	}
	one := oneCPU(t)
	runtime.LockOSThread() // the child inherits this thread's binding, which ends with the test
	require.NoError(t, unix.SchedSetaffinity(0, &one))
	out, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return false
}

func TestAnIdlePollerGivesItsOnlyCPUToAThreadThatWantsTheLock(t *testing.T) {
	if !inBoundProcess(t) {
		return
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	var polls atomic.Int64
	e := New(Policy{Spin: time.Hour})
	// The source cannot be armed, or a poller that lost time slices to other processes would go to sleep for good.
	e.Start(scripted{poll: func() int { polls.Add(1); return 0 }, arm: func() bool { return false }}, 1)
	defer e.Stop()
	var done Signal
	var waiter sync.WaitGroup
	waiter.Go(func() {
		e.Lock()
		defer e.Unlock()
		assert.NoError(t, e.Wait(context.Background(), &done, Label("the end of the test")))
	})

	runtime.LockOSThread()
	var waited []int64
	for len(waited) < 21 {
		// Waking up preempts the poller, most often while it holds the lock.
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 100_000}, nil)
		if before := polls.Load(); !e.TryLock() {
			e.Lock()
			waited = append(waited, polls.Load()-before)
		}
		e.Unlock()
	}
	e.Lock()
	done.Broadcast()
	e.Unlock()
	waiter.Wait()
	slices.Sort(waited)
	assert.Less(t, waited[len(waited)/2], int64(100), "polls while a thread waited for the lock: %v", waited)
}
