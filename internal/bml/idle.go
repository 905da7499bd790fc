package bml

import "time"

// Polling a network costs a system call or a cgo call, which can take longer than a whole message through shared
// memory. So a network that has been idle while other transports were busy is left out of the rounds of polling, until
// it has traffic again or asks for a poll. How often it is polled meanwhile depends on what that costs on this machine.
const (
	// idleAfter is the number of rounds with traffic only elsewhere that make a network idle.
	idleAfter = 64
	// An idle network is polled whenever the engine asks, once the others have been quiet for quietCosts times the cost of its poll.
	// The waiter probably waits for the network then, and otherwise loses little compared with its wait.
	quietCosts = 4
	// While the others are busy, the pause between its polls is pauseCosts times their cost, but at most maxPause.
	pauseCosts = 64
	maxPause   = time.Millisecond
)

// idleness decides when a transport is polled.
type idleness struct {
	network bool
	// lastBusy is Process.busyRounds at the transport's last event.
	lastBusy uint64
	// cost is how long a poll takes while the transport is idle, and nextPoll is when the pause ends.
	cost, nextPoll time.Duration
}

func (i *idleness) idle(busyRounds uint64) bool {
	return i.network && busyRounds-i.lastBusy > idleAfter
}

// due reports whether an idle transport is to be polled at time t, when the others have been quiet for so long.
func (i *idleness) due(t, quiet time.Duration) bool {
	return t >= i.nextPoll || quiet >= quietCosts*i.cost
}

// polled takes in a poll of an idle transport. The cost rises slowly, because a poll may have been interrupted or have
// found work.
func (i *idleness) polled(start, end time.Duration) {
	i.cost = min(end-start, i.cost+i.cost/4+100*time.Nanosecond)
	i.nextPoll = end + min(pauseCosts*i.cost, maxPause)
}
