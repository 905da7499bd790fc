package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOutputUnderWayDoesNotGrowWithTheJob(t *testing.T) {
	assert.Equal(t, maxRead, readSize(1, 1))
	assert.Equal(t, maxRead, readSize(128, 128))
	for _, hosts := range []int{1, 10, 100, 1000} {
		for _, local := range []int{1, 128, 4096} {
			size := readSize(local, hosts*local)
			assert.LessOrEqual(t, hosts*outputWindow*size, jobOutput, "in gorun")
			assert.LessOrEqual(t, local*size, hostOutput, "in an agent")
		}
	}
}
