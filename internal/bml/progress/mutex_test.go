package progress

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestMutexExcludesSpinnersAndSleepers(t *testing.T) {
	const goroutines, rounds = 8, 20_000
	var m mutex
	m.init()
	var all sync.WaitGroup
	count := 0
	for range goroutines {
		all.Go(func() {
			for i := range rounds {
				m.Lock()
				seen := count
				if i%5000 == 0 {
					time.Sleep(2 * lockRecheck) // long enough for the others to fall asleep
				}
				count = seen + 1
				m.Unlock()
			}
		})
	}
	all.Wait()
	assert.Equal(t, goroutines*rounds, count)
	assert.Zero(t, m.contenders.Load())
}
