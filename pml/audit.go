package pml

import "github.com/gorun-hpc/mpi/btl"

// An Auditor hears of what the closing of the world has to report. Its methods must not call the layer.
type Auditor interface {
	// Unreceived is called for an application's message that a closed context drops, although its send has succeeded.
	Unreceived(context uint64, from btl.PeerID, e Envelope, size int)
	// CollectiveFailed is called when the application gets the error of a collective in a context.
	CollectiveFailed(context uint64)
}

type noAuditor struct{}

func (noAuditor) Unreceived(uint64, btl.PeerID, Envelope, int) {}
func (noAuditor) CollectiveFailed(uint64)                      {}

// forApplication reports whether a context has a communicator's point-to-point messages. The other closable ones have
// one of the two lowest bits set.
func (c *Context) forApplication() bool { return c.id&(3*Closable|3) == Closable }

// countEager adds the sending of an eager message, or with -1 its arrival, to the layer's balance.
func (c *Context) countEager(n int) {
	if c.forApplication() {
		c.layer.eagerBalance += n
	}
}

// InFlight returns this process's share of the application's messages whose fate is open. It may be negative. Once no
// process sends any more, the shares add up to 0 only if none was open when its two ends were asked.
func (l *Layer) InFlight() int {
	n := l.eagerBalance
	for _, r := range l.transfers.All() {
		if r.sending && r.context != nil && r.context.forApplication() {
			n++
		}
	}
	return n
}

// CollectiveFailed passes the news on to the Auditor.
func (c *Context) CollectiveFailed() { c.layer.Auditor.CollectiveFailed(c.id) }
