package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAShortSleepKeepsAPollerAwake(t *testing.T) {
	const spin = time.Millisecond
	var n shortSleeps
	assert.True(t, n.maySleep(time.Second))
	n.wokeAt(2*time.Second, spin)
	assert.True(t, n.maySleep(2*time.Second+spin))

	woke := 2*time.Second + 3*spin
	n.wokeAt(woke, spin)
	assert.False(t, n.maySleep(woke+3*spin), "the peer takes as long to wake")
	assert.True(t, n.maySleep(woke+shortSleepSpins*spin))
}
