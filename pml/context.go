package pml

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
)

// A Context is a space of messages that never match those of another.
type Context struct {
	matcher
	layer *Layer
	id    uint64
	// Name says whose context this is, for Unmatched.
	Name string
	// arrived is broadcast when a probe or Await has reason to look again.
	arrived progress.Signal
	awaited awaited
	// revoked, if not nil, fails every message whose tag is at least revokedFrom.
	revoked     error
	revokedFrom uint64
	// memberLost, if not nil, fails the receives from AnySource that would have to wait.
	memberLost error
	// checker, if not nil, sees every arriving message before it is matched.
	checker SignatureChecker
	// uncheckedSignature is the latest nudge that came before there was a screen.
	uncheckedSignature *Envelope
	// failure is the revocation from the tag failedFrom, which outlasts Close.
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

// Completed returns the signal that is broadcast whenever a request of the context's layer completes.
func (c *Context) Completed() *progress.Signal { return &c.layer.Completed }

// contextFor returns the context that a peer's message names, or a stand-in if that has been closed.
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

// arriving returns the receive, if there is one, that takes a message that has just come.
func (c *Context) arriving(e Envelope) *Request {
	if c.checker != nil {
		c.checker.CheckSignature(e)
	}
	return c.takeReceive(e)
}

// Revoked returns why a message with the given tag cannot be sent or received, if it cannot.
func (c *Context) Revoked(tag uint64) error {
	if c.revoked != nil && tag >= c.revokedFrom {
		return c.revoked
	}
	return nil
}

// Revoke makes every unmatched message with a tag of at least from fail with err,
// now and later, on this process.
func (c *Context) Revoke(from uint64, err error) {
	if c.Revoked(from) != nil {
		return
	}
	c.revoked, c.revokedFrom = err, from
	if !c.closed && closable(c.id) {
		c.failure, c.failedFrom = err, from
	}
	affected := func(r *Request) bool { return r.Tag >= from }
	c.failReceives(affected, err)
	c.dropUnexpected(affected)
	if c.closed && c.layer.finished {
		return
	}
	for _, r := range c.layer.transfers.All() {
		if r.context == c && affected(r) {
			r.Cancel(err)
		}
	}
}

// RevokeAt does the same on a peer, where the error has err's text, and matches those of relayable that err does.
func (c *Context) RevokeAt(to btl.PeerID, from uint64, err error) {
	reason := err.Error()
	reason = reason[:min(len(reason), maxReason)]
	link := c.layer.connected(to).link
	b := link.Begin(revokeSize + 1 + len(reason))
	binary.LittleEndian.PutUint64(b, c.id)
	binary.LittleEndian.PutUint64(b[8:], from)
	b[revokeSize] = 0
	for i, kind := range relayable {
		if errors.Is(err, kind) {
			b[revokeSize] |= 1 << i
		}
	}
	if _, ok := err.(unannouncedError); ok { //nolint:errorlint // an error that wraps one is not marked itself
		b[revokeSize] |= unannouncedBit
	}
	copy(b[revokeSize+1:], reason)
	link.End(tags.Revoke)
	c.layer.process.Engine.Push()
}

// relayable has the errors that callers tell apart. A revocation has a bit for each.
var relayable = []error{btl.ErrPeerFailed, btl.ErrClosed, ErrType}

// A relayedError is another process's error.
type relayedError struct {
	text  string
	kinds byte
}

func (e *relayedError) Error() string { return e.text }

func (e *relayedError) Is(target error) bool {
	i := slices.Index(relayable, target)
	return i >= 0 && e.kinds&(1<<i) != 0
}

func (l *Layer) handleRevoke(_ btl.PeerID, msg []byte) error {
	if len(msg) <= revokeSize || len(msg) > revokeSize+1+maxReason {
		return malformed("revocation", msg)
	}
	err := &relayedError{string(msg[revokeSize+1:]), msg[revokeSize]}
	l.contextFor(binary.LittleEndian.Uint64(msg)).Revoke(binary.LittleEndian.Uint64(msg[8:]), err)
	return nil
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

// Unmatched describes up to limit early messages in each context, oldest first.
func (l *Layer) Unmatched(limit int) []string {
	var lines []string
	for _, c := range l.contexts {
		unexpected := c.arrivalOrder.appendTo(nil, byAge)
		for _, m := range unexpected[:min(len(unexpected), limit)] {
			lines = append(lines, fmt.Sprintf("%d bytes from %s with tag %d on %s", m.size, l.process.Name(m.peer), m.Tag, c))
		}
		if len(unexpected) > limit {
			lines = append(lines, fmt.Sprintf("%d more on %s", len(unexpected)-limit, c))
		}
	}
	return lines
}

func (c *Context) String() string {
	if c.Name == "" {
		return "a communicator not open here"
	}
	return c.Name
}

// Relayed reports whether err is another process's revocation.
func Relayed(err error) bool {
	_, ok := errors.AsType[*relayedError](err)
	return ok
}

// Unannounced marks the cause of a revocation that this process does not send to every member.
// Only the peers that send to the context or wait on it will hear of it, and they must tell the rest.
func Unannounced(cause error) error { return unannouncedError{cause} }

type unannouncedError struct{ error }

func (e unannouncedError) Unwrap() error { return e.error }

// unannouncedBit is set in a revocation, beside the bits of relayable, if its cause is Unannounced.
const unannouncedBit = 1 << 7

// SentToAll reports whether err is another process's revocation that the other members get as well.
func SentToAll(err error) bool {
	relayed, ok := errors.AsType[*relayedError](err)
	return ok && relayed.kinds&unannouncedBit == 0
}
