package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyLongTurnsInQuickSuccessionShowARival(t *testing.T) {
	dozes := func(took, gap time.Duration) bool {
		var r rivalry
		at := time.Second
		for range rivalYields {
			at += gap + took
			r.lost(took, at)
		}
		return at < r.dozeUntil
	}
	assert.True(t, dozes(rivalTurn, rivalGap))
	assert.False(t, dozes(rivalTurn/2, rivalGap/2), "the runtime's own threads")
	assert.False(t, dozes(rivalTurn, 2*rivalGap), "a passing process")
}
