package pml

import "github.com/gorun-hpc/mpi/btl"

// compoundPeer is the peer of a request from Compound. Such a request is not traced, since its operation knows better how.
const compoundPeer btl.PeerID = -3

// An Operation is work of several messages, such as a collective, that a request stands for.
type Operation interface {
	// Cancel asks the operation to fail with cause, unless it is too late for that. It must not wait, and may be
	// called more than once.
	Cancel(cause error)
	// String says what the operation waits for.
	String() string
}

// Compound returns a request for op. It is waited for like any other, and is done once op has called Finish.
func (c *Context) Compound(op Operation) *Request {
	r := c.newRequest(compoundPeer)
	r.state, r.operation, r.Envelope = compound, op, Envelope{}
	return r
}

// Finish ends a request from Compound. Its operation must have let go of the application's buffers, and is not called
// again.
func (r *Request) Finish(err error) {
	r.operation = nil
	r.finish(err)
}

// FinishAs is Finish with the status and the error of another request, which is done.
func (r *Request) FinishAs(other *Request) {
	r.Envelope, r.size, r.buf = other.Envelope, other.size, other.buf // of buf, only the length is used
	r.Finish(other.err)
}
