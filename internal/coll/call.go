package coll

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/trace"
	"github.com/gorun-hpc/mpi/pml"
)

// A Call is one collective on one member. It keeps its first error, and every later step then does nothing, so that an
// algorithm needs no checks between its steps.
type Call struct {
	*Group
	ctx       context.Context
	sig       Signature
	signature packedSignature
	tag       uint64
	err       error

	span    *trace.Span
	pending []transfer
	// unpushed says that a message has been sent since the last Wait.
	unpushed bool
	pieces   [segmentPieces]piece
	scratch
}

type transfer struct {
	request *pml.Request
	// size is what a receive must get, or -1.
	size int
}

// Number returns how many collectives the group has begun before this one.
func (c *Call) Number() uint64 { return c.tag }

// Size returns the number of members.
func (c *Call) Size() int { return len(c.Members) }

// Fail records an error, unless there is one already or err is nil.
func (c *Call) Fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// Refuse fails a call whose arguments are wrong. That error replaces any that Begin has found, except that of a closed
// group.
func (c *Call) Refuse(misuse error) {
	if !c.Context.Closed() {
		c.err = misuse
	}
}

// OK reports whether nothing has failed so far.
func (c *Call) OK() bool { return c.err == nil }

// Err returns the call's error so far.
func (c *Call) Err() error { return c.err }

// Send starts sending data, which must stay unchanged until Wait.
func (c *Call) Send(to int, data []byte) {
	if c.err != nil {
		return
	}
	var r *pml.Request
	r, c.err = c.Context.Send(c.Members[to], c.envelope(), data)
	c.unpushed = true
	if r != nil {
		c.pending = append(c.pending, transfer{r, -1})
	}
}

// Receive starts receiving a message that must fill buf exactly.
func (c *Call) Receive(from int, buf []byte) {
	if c.err == nil {
		c.pending = append(c.pending, transfer{c.Context.Receive(c.Members[from], c.pattern(from), buf), len(buf)})
	}
}

// ReceiveInto starts receiving a message of any size into what allocate returns.
func (c *Call) ReceiveInto(from int, allocate func(size int) []byte) {
	if c.err == nil {
		c.pending = append(c.pending, transfer{c.Context.ReceiveInto(c.Members[from], c.pattern(from), allocate), -1})
	}
}

// sendAndAwait sends data to a member, and tries to receive its answer, of the same size, by pml's fast path. It
// reports whether sink took the answer. If not, the caller must still receive it.
func (c *Call) sendAndAwait(rank int, data []byte, sink pml.Sink) bool {
	peer, e := c.Members[rank], c.envelope()
	if c.err != nil || !c.Context.TrySend(peer, e, data) {
		c.Send(rank, data)
		return false
	}
	e.Source = int32(rank)
	taken := c.Context.Await(c.ctx, peer, e, len(data), sink)
	c.unpushed = !taken
	return taken
}

func (c *Call) envelope() pml.Envelope {
	return pml.Envelope{Source: int32(c.Rank), Tag: c.tag, Signature: uint64(c.signature)}
}

func (c *Call) pattern(from int) pml.Pattern { return pml.Pattern{Source: int32(from), Tag: c.tag} }

// Wait finishes all that has been started, and reports whether the call is still good.
func (c *Call) Wait() bool {
	if c.unpushed {
		c.unpushed = false
		c.Process.Engine.Push()
	}
	for _, t := range c.pending {
		status, err := c.finish(t.request)
		if t.size >= 0 && (err == nil || errors.Is(err, pml.ErrTruncated)) {
			err = c.check(status, t.size)
		}
		c.Fail(err)
	}
	c.pending = c.pending[:0]
	return c.err == nil
}

// finish waits for a request, after cancelling it if the call has failed.
func (c *Call) finish(r *pml.Request) (pml.Status, error) {
	if c.err != nil {
		r.Cancel(c.err)
	}
	return r.Wait(c.ctx, r.Generation())
}

// check compares the size of a received message with that expected. It catches the lengths that are not in the
// signature because only two members know them.
func (c *Call) check(status pml.Status, size int) error {
	if status.Size == size {
		return nil
	}
	return c.wrongLength(int(status.Source), status.Size, size)
}

func (c *Call) wrongLength(sender, sent, expected int) error {
	unit, name := 1, "bytes"
	if c.sig.Type != nil {
		unit, name = c.sig.Type.Size, "elements"
	}
	return fmt.Errorf("ranks %d and %d disagree on the length: %d %s were sent where %d were expected",
		sender, c.Rank, sent/unit, name, expected/unit)
}

// pingNeighbour sends an empty message to the next member on the ring, and receives one from the previous. It is for
// algorithms in which a member that disagrees might otherwise be sent nothing, and so never see another's signature.
func (c *Call) pingNeighbour() {
	c.Send(c.after(1), nil)
	c.Receive(c.after(-1), nil)
}

// after returns the member that lies distance places after this one on the ring; |distance| is at most Size.
func (c *Call) after(distance int) int {
	switch rank := c.Rank + distance; {
	case rank < 0:
		return rank + c.Size()
	case rank >= c.Size():
		return rank - c.Size()
	default:
		return rank
	}
}
