//go:build (amd64 || arm64) && !portable

package raw_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

var kept []byte

func TestOffStackKeepsOnlyWhatCannotMove(t *testing.T) {
	heap := make([]byte, 1<<20)
	var ok bool
	kept, ok = raw.OffStack(heap)
	assert.True(t, ok)
	assert.Equal(t, raw.Address(heap), raw.Address(kept))
	assert.Len(t, kept, len(heap))

	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var local [64]byte
		kept, ok = raw.OffStack(local[:])
	}))
	assert.False(t, ok)
}

func TestGoroutinesDiffer(t *testing.T) {
	mine, other := raw.Goroutine(), make(chan uintptr)
	go func() { other <- raw.Goroutine() }()
	assert.NotEqual(t, mine, <-other)
	assert.Equal(t, mine, raw.Goroutine())
}
