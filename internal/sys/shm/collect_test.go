package shm

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMappingsInUseCauseOneCollection(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	inUse := make([]*[]byte, maxWaiting+1)
	for i := range inUse {
		inUse[i] = new([]byte)
		UnmapAfter(inUse[i], func() {})
	}
	var before, after debug.GCStats
	debug.ReadGCStats(&before)
	Collect()
	Collect()
	debug.ReadGCStats(&after)
	assert.EqualValues(t, 1, after.NumGC-before.NumGC)
	runtime.KeepAlive(inUse)
}
