// Package relay carries the data of a message, a put or a get between a device and the wire, in pieces that pass through a pool of
// package stage. All of it runs under the engine's lock.
package relay

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
)

// A Wire is the other end of a Relay.
type Wire interface {
	// Move sends a piece, or for stage.In fills it. at is its offset in the relay's buffer. To keep the rules of
	// stage.Pool, sending must not wait for one of the peer's buffers.
	Move(piece []byte, at int, done btl.Completion)
	// Withdraw reports whether it could cancel the Move that would complete done.
	Withdraw(done btl.Completion) bool
	// Done is called once, when nothing touches the buffer any more and all pieces are back.
	Done(err error)
}

// A Relay moves one buffer. While some of its pieces are being copied, others are on the wire. They reach Move in order.
type Relay struct {
	pool *stage.Pool
	peer btl.PeerID
	way  stage.Direction
	buf  []byte
	wire Wire

	// next is the offset of the first byte that no lane has taken.
	next  int
	lanes [stage.Depth]lane
	// busy counts the lanes at work, and the calls that are going through them.
	busy int
	err  error
}

// copyNowUpTo is the size of a buffer whose copy takes less time than a change of goroutine.
const copyNowUpTo = 16 << 10

// StartFor begins to move buf, which lies on pool's device and is not empty, to or from a peer. Nothing happens before a
// later poll.
func (r *Relay) StartFor(peer btl.PeerID, pool *stage.Pool, way stage.Direction, buf []byte, wire Wire) {
	*r = Relay{pool: pool, peer: peer, way: way, buf: buf, wire: wire}
	for i := 0; i < len(r.lanes) && r.next < len(buf); i++ {
		r.busy++
		r.lanes[i].r = r
		r.lanes[i].take(nil)
	}
}

// Stop ends the relay with cause, unless it has failed or ended already. Done follows, perhaps at once, when the copies
// under way and the moves that cannot be withdrawn have ended.
func (r *Relay) Stop(cause error) {
	if r.err != nil || r.busy == 0 {
		return
	}
	r.err = cause
	r.busy++
	for i := range r.lanes {
		if l := &r.lanes[i]; l.step == claiming && l.claim.Withdraw() || l.step == moving && r.wire.Withdraw(l) {
			l.take(nil)
		}
	}
	r.leave()
}

func (r *Relay) leave() {
	if r.busy--; r.busy == 0 {
		r.wire.Done(r.err)
	}
}

// A lane carries one piece after another.
type lane struct {
	r     *Relay
	step  step
	claim *stage.Claim
	// piece stands for n bytes at the offset at.
	piece []byte
	at, n int
}

type step uint8

const (
	idle step = iota
	claiming
	copying
	moving
)

// take gives the lane's piece back, whose last step had that result, and goes on to the next if there is one to do.
func (l *lane) take(result error) {
	r := l.r
	if l.piece != nil {
		l.claim.Release(result)
	}
	l.step, l.piece = idle, nil
	if r.err != nil || r.next == len(r.buf) {
		r.leave()
		return
	}
	l.step, l.at, l.n = claiming, r.next, min(r.pool.Piece(), len(r.buf)-r.next)
	r.next += l.n
	l.claim = r.pool.ClaimFor(r.peer, r.way, l.granted)
}

func (l *lane) granted(piece []byte, err error) {
	if err == nil {
		l.piece = piece[:l.n]
	}
	l.Complete(err)
}

// Complete takes the lane to its next step.
func (l *lane) Complete(err error) {
	r, ended := l.r, l.step
	l.step = idle
	if err != nil {
		r.Stop(err)
	}
	switch out := r.way == stage.Out; {
	case r.err != nil:
		l.take(err)
	case ended == claiming && out, ended == moving && !out:
		l.copy()
	case ended == claiming, ended == copying && out:
		l.step = moving
		r.wire.Move(l.piece, l.at, l)
	default:
		l.take(nil)
	}
}

func (l *lane) copy() {
	r := l.r
	dst, src := l.piece, r.buf[l.at:][:l.n]
	if r.way == stage.In {
		dst, src = src, dst
	}
	l.step = copying
	if len(r.buf) <= copyNowUpTo {
		l.Complete(r.pool.CopyNow(dst, src))
	} else {
		r.pool.Copy(r.way, dst, src, l)
	}
}
