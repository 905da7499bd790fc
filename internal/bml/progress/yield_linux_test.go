package progress

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// The pacer relies on this to find that its CPU is shared.
func TestTheKernelCountsAYieldThatLetsAnotherThreadRun(t *testing.T) {
	var allowed, one unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &allowed))
	for cpu := 0; one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Set(cpu)
		}
	}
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
