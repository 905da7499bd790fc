package pml

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
)

// Revoked returns the error with which messages of the given tag have been revoked, or nil.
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
	c.layer.process.WakeTasks()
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

// RevokeAt is Revoke on a peer. The error there has err's text, and matches the same relayable errors as err.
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

// relayable lists the errors that callers tell apart with errors.Is. A revocation has a bit for each.
var relayable = []error{btl.ErrPeerFailed, btl.ErrClosed, ErrType}

// A relayedError is the cause of a revocation that came from another process.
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
