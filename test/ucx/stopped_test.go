//go:build ucx && cgo && linux

package ucx_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoPutOfAStoppedRankLandsAfterClose(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		stdout, _ := passes(t, "-n", "2", built("stopped"), "put")
		assert.Equal(t, "ok\n", stdout)
	})
}

func TestAFinishedRankThatIsSlowFailsNoOwnerOfAnOpenWindow(t *testing.T) {
	stdout, _ := passes(t, "-n", "2", built("stopped"), "end")
	assert.Equal(t, "ok\n", stdout)
}
