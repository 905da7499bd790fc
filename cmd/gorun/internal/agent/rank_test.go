package agent

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyRanksThatTakeTurnsGetMoreTimerSlack(t *testing.T) {
	for ranks, want := range map[int]time.Duration{1: 0, 128: 0, 256: 100 * time.Microsecond, 128_000: workerSlack} {
		assert.Equal(t, want, rankSlack(ranks, 128), "%d ranks", ranks)
	}
}
