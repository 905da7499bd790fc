package pml

import (
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
)

// A Context is a space of messages that never match those of another.
type Context struct {
	matcher
	layer *Layer
	id    uint64
	// Name describes the context's owner in traces. Reports do that with Owner, unless it is nil, after Role, which is like
	// "the collectives of ".
	Name, Role string
	Owner      Owner
	// arrived is broadcast when a probe has reason to look again.
	arrived progress.Signal
	// revoked, if not nil, fails every message whose tag is at least revokedFrom.
	revoked     error
	revokedFrom uint64
	// memberLost, if not nil, fails the receives from AnySource that would have to wait.
	memberLost error
	// checker, if not nil, sees every arriving message before it is matched.
	checker SignatureChecker
	// uncheckedSignature is the latest that SendSignature delivered before there was a checker.
	uncheckedSignature *loneSignature
	// failure is the cause of the revocation of the tags from failedFrom on. Unlike revoked, Close does not replace it.
	failure    error
	failedFrom uint64
	closing
}

// Context returns the context with an id on which its members have agreed, and opens it if need be.
func (l *Layer) Context(id uint64) *Context {
	c := l.contexts[id]
	if c == nil {
		c = &Context{layer: l, id: id}
		l.contexts[id], l.last = c, nil
	}
	return c
}

// ID returns what Context was given.
func (c *Context) ID() uint64 { return c.id }

// contextFor returns the context that a peer's message names. For one that has been closed and forgotten, it returns a
// temporary closed context.
func (l *Layer) contextFor(id uint64) *Context {
	if c := l.last; c != nil && c.id == id {
		return c
	}
	return l.findContext(id)
}

func (l *Layer) findContext(id uint64) *Context {
	if closable(id) && l.contexts[id] == nil {
		l.last = &Context{layer: l, id: id, revoked: btl.ErrClosed, closing: closing{closed: true}}
	} else {
		l.last = l.Context(id)
	}
	return l.last
}

// arriving checks the signature of a message that has just come, and returns the receive that takes it, or nil.
func (c *Context) arriving(e Envelope) *Request {
	if c.checker != nil {
		c.checker.CheckMessage(e)
	}
	return c.takeReceive(e)
}

// MemberLost fails the receives from AnySource, which might have been meant for the lost member's messages.
func (c *Context) MemberLost(err error) {
	if c.memberLost == nil {
		c.memberLost = err
		c.failReceives(func(r *Request) bool { return r.Source == AnySource }, err)
	}
}

func (c *Context) failReceives(affected func(*Request) bool, err error) {
	for _, r := range slices.Collect(c.allPosted) {
		// A completion may have freed a later request, and reused it elsewhere.
		if r.state == posted && r.context == c && affected(r) {
			c.unpost(r)
			r.finish(err)
		}
	}
	c.arrived.Broadcast()
}

func (c *Context) dropUnexpected(affected func(*Request) bool) {
	for _, m := range c.arrivalOrder.appendTo(nil, byAge) {
		if affected(m) {
			c.removeUnexpected(m)
			c.layer.reject(m)
		}
	}
}
