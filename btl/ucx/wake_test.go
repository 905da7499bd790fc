//go:build ucx && cgo && linux

package ucx

import (
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// sleepUntil polls only when the module has work or has asked for it.
func (n *process) sleepUntil(t *testing.T, done func() bool) {
	for deadline := time.After(30 * time.Second); !done(); {
		if !n.armed && (n.Poll() > 0 || !n.Arm()) {
			continue
		}
		select {
		case <-n.woken:
		case <-deadline:
			t.Error("no wake-up did it")
			runtime.Goexit()
		}
		n.Disarm()
	}
}

// Each side sends while it is armed, as a transport does that is left unpolled while another is busy. The largest size
// needs several fragments, and so more work from the sender.
func TestSleepersKeepUpAnExchange(t *testing.T) {
	const rounds = 300
	text := func(round int) string { return strings.Repeat("x", []int{1, 100, 5000, maxMessage}[round%4]) }
	eachTLS(t, func(t *testing.T) {
		p := newPair(t)
		p.say(p.a, p.b, "first")
		p.say(p.b, p.a, "answer")
		var sides sync.WaitGroup
		for n, c := range map[*process]*conn{p.a: p.conn(p.a, p.b), p.b: p.conn(p.b, p.a)} {
			n.got = nil
			sides.Go(func() {
				for round := range rounds {
					for !n.armed && !n.Arm() {
						n.Poll()
					}
					c.say(text(round))
					n.sleepUntil(t, func() bool { return len(n.got) > round && n.idle() })
				}
			})
		}
		sides.Wait()
		assert.Len(t, p.a.got, rounds)
		assert.Len(t, p.b.got, rounds)
	})
}
