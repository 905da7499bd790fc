package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A rank that its launcher has bound counts one core, fewer than the host's ranks, and yet has that core to itself.
func TestOnlyYieldsShowThatACoreIsShared(t *testing.T) {
	e := New(Policy{Spin: time.Millisecond, Crowded: true})
	assert.Equal(t, pollsPerCheck, e.stride(e.policy.Spin))
	for range handovers {
		e.yielded(handover)
	}
	assert.Equal(t, 1, e.stride(e.policy.Spin))
	for range sharedYields {
		e.yielded(handover / 4)
	}
	assert.Equal(t, pollsPerCheck, e.stride(e.policy.Spin))
}
