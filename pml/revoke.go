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
	c.layer.sendRevocation(to, c.id, from, err, 0)
}

// wantsAnswer is set in a revocation, beside the bits of relayable, if it comes from a relay.
const wantsAnswer = 1 << 7

func (l *Layer) sendRevocation(to btl.PeerID, context, from uint64, err error, flags byte) {
	reason := err.Error()
	reason = reason[:min(len(reason), maxReason)]
	link := l.connected(to).link
	b := link.Begin(revokeSize + 1 + len(reason))
	binary.LittleEndian.PutUint64(b, context)
	binary.LittleEndian.PutUint64(b[8:], from)
	for i, kind := range relayable {
		if errors.Is(err, kind) {
			flags |= 1 << i
		}
	}
	b[revokeSize] = flags
	copy(b[revokeSize+1:], reason)
	link.End(tags.Revoke)
	l.process.Engine.Push()
}

// ErrDone is the cause with which a context is revoked once it has served its purpose.
var ErrDone = errors.New("done")

// relayable lists the errors that callers tell apart with errors.Is. A revocation has a bit for each.
var relayable = []error{btl.ErrPeerFailed, btl.ErrClosed, ErrType, ErrDone}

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

func (l *Layer) handleRevoke(peer btl.PeerID, msg []byte) error {
	if len(msg) <= revokeSize || len(msg) > revokeSize+1+maxReason {
		return malformed("revocation", msg)
	}
	err := &relayedError{string(msg[revokeSize+1:]), msg[revokeSize]}
	c, from := l.contextFor(binary.LittleEndian.Uint64(msg)), binary.LittleEndian.Uint64(msg[8:])
	isNews := c.Revoked(from) == nil
	c.Revoke(from, err)
	if err.kinds&wantsAnswer != 0 {
		l.handleRelayed(peer, c, from, err)
	} else if isNews {
		c.RevokeAtOthers(from, err) // the peer may not know them
	}
	return nil
}

// Relayed reports whether err is another process's revocation.
func Relayed(err error) bool {
	_, ok := errors.AsType[*relayedError](err)
	return ok
}
