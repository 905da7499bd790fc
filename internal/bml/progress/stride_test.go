package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheStrideFollowsTheCostOfAPoll(t *testing.T) {
	var e Engine
	settle := func(poll time.Duration) int {
		for range 10 {
			e.pace(time.Duration(e.stride(time.Second)) * poll)
		}
		return e.stride(time.Second)
	}
	assert.Equal(t, 8, settle(400*time.Nanosecond))
	assert.Equal(t, 1, settle(time.Millisecond))
	assert.Equal(t, pollsPerCheck, settle(30*time.Nanosecond))
}
