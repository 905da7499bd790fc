package sock

import "time"

// A Flow is what the kernel tells about the output of a TCP connection.
type Flow struct {
	// Acked counts the bytes that the peer's kernel has acknowledged, and Queued those that it has yet to.
	Acked  uint64
	Queued int
	// Window is the room that the receiver offers, and WindowLimited the time that output has waited for more.
	// Old kernels leave them 0.
	Window        int
	WindowLimited time.Duration
	// Rate is the bytes a second over one recent round trip, and so erratic.
	Rate float64
	// RoundTrip is the shortest that has been seen lately.
	RoundTrip time.Duration
	// Silent is the time since the peer's kernel was last heard.
	Silent time.Duration
}

// use calls f unless the watch has stopped. So f is safe even if another goroutine closes the descriptor.
func (w *Watch) use(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopped {
		f()
	}
}

// Flow returns the state of the connection's output, if it is open and the system tells.
func (w *Watch) Flow() (flow Flow, ok bool) {
	w.use(func() { flow, ok = w.fd.flow() })
	return flow, ok
}

// LimitUnsent makes the socket count as full while it holds n bytes that have not left yet. 0 lifts the limit.
func (w *Watch) LimitUnsent(n int) { w.use(func() { w.fd.limitUnsent(n) }) }

// AwaitBytes says that the socket need not be read until n bytes have come, where the default is 1. Linux then makes
// room for them for good, and acknowledges them at once although nobody reads. Unlike SO_RCVBUF, that is not bounded by
// net.core.rmem_max, and leaves the buffer free to grow.
func (w *Watch) AwaitBytes(n int) { w.use(func() { w.fd.awaitBytes(n) }) }
