package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheStrideFollowsTheCostOfAPoll(t *testing.T) {
	var e Engine
	converge := func(poll time.Duration) int {
		for range 10 {
			e.adjustStride(time.Duration(e.stride(time.Second)) * poll)
		}
		return e.stride(time.Second)
	}
	assert.Equal(t, 8, converge(400*time.Nanosecond))
	assert.Equal(t, 1, converge(time.Millisecond))
	assert.Equal(t, pollsPerCheck, converge(30*time.Nanosecond))
}
