package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyLongTurnsInQuickSuccessionLeadToBlocking(t *testing.T) {
	blocks := func(took, gap time.Duration) bool {
		var r lostTurns
		at := time.Second
		for range turnsToBlock {
			at += gap + took
			r.noteYield(took, at)
		}
		return at < r.blockUntil
	}
	assert.True(t, blocks(minLostTurn, maxTurnGap))
	assert.False(t, blocks(minLostTurn/2, maxTurnGap/2), "the runtime's own threads")
	assert.False(t, blocks(minLostTurn, 2*maxTurnGap), "a passing process")
}
