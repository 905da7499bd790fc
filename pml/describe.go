package pml

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
)

// An Owner is the communicator that a context belongs to, as a report names it.
type Owner interface {
	fmt.Stringer
	// PeerName gives a member's number in the communicator, and in the world.
	PeerName(peer btl.PeerID) string
}

func (c *Context) String() string {
	switch {
	case c.Owner != nil:
		return c.Role + c.Owner.String()
	case c.Name == "":
		return "a communicator not open here"
	}
	return c.Name
}

// PeerName names a process that shares the context.
func (c *Context) PeerName(peer btl.PeerID) string {
	switch {
	case peer == NoPeer:
		return "any rank"
	case c.Owner != nil:
		return c.Owner.PeerName(peer)
	}
	return c.layer.process.Name(peer)
}

// Unmatched describes up to limit unexpected messages in each context, oldest first.
func (l *Layer) Unmatched(limit int) []string {
	var lines []string
	for _, id := range slices.Sorted(maps.Keys(l.contexts)) {
		c := l.contexts[id]
		unexpected := c.arrivalOrder.appendTo(nil, byAge)
		for _, m := range unexpected[:min(len(unexpected), limit)] {
			lines = append(lines, fmt.Sprintf("%d bytes from %s with tag %d on %s", m.size, c.PeerName(m.peer), m.Tag, c))
		}
		if len(unexpected) > limit {
			lines = append(lines, fmt.Sprintf("%d more on %s", len(unexpected)-limit, c))
		}
	}
	return lines
}

// String says what the request waits for.
func (r *Request) String() string {
	switch {
	case r.state == compound:
		return r.operation.String()
	case r.context == nil && r.sending:
		return fmt.Sprintf("%s to take %d bytes", r.layer.process.Name(r.peer), r.size)
	case r.context == nil:
		return fmt.Sprintf("%s to send %d bytes", r.layer.process.Name(r.peer), r.size)
	}
	peer, tag := r.context.PeerName(r.peer), "any tag"
	if r.ignore == 0 {
		tag = fmt.Sprintf("tag %d", r.Tag)
	}
	if r.sending {
		return fmt.Sprintf("send of %d bytes to %s with %s on %s", r.size, peer, tag, r.context)
	}
	return fmt.Sprintf("receive from %s with %s on %s", peer, tag, r.context)
}
