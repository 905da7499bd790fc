package coll

import "github.com/gorun-hpc/mpi/internal/datatype"

// A fold is the receiving half of a step in a reduction: dst becomes mine combined with what a member sends.
type fold struct {
	from        int
	dst, mine   []byte
	theirsFirst bool
}

// A piece is the part of a fold that one message brings.
type piece struct {
	kernel      datatype.Kernel
	dst, mine   []byte
	theirsFirst bool
}

// Take implements pml.Sink. It combines a message straight from the transport's memory, and clears dst to show that it
// has.
func (p *piece) Take(theirs []byte) {
	if p.theirsFirst {
		p.kernel(p.dst, theirs, p.mine)
	} else {
		p.kernel(p.dst, p.mine, theirs)
	}
	p.dst, p.mine = nil, nil
}

// swap is one step of a reduction: it sends out, which may be f.dst, and receives and combines f. Each is at most a
// segment, and goes in pieces, so that one piece is combined while the next is on its way. spare is as long as f.dst,
// and receives the pieces that cannot be combined on arrival.
func (c *Call) swap(r Reducer, to int, out []byte, f *fold, spare []byte) {
	size := r.piece()
	c.sendPieces(to, out, size)
	// Pieces cannot be combined on arrival while a send is pending, because that may still be reading dst.
	onArrival := !r.UserDefined && len(c.pending) == 0 && len(f.dst) > 0
	count := 0
	for at := 0; (at < len(f.dst) || count == 0) && c.err == nil; at, count = at+size, count+1 {
		end := min(at+size, len(f.dst))
		p := &c.pieces[count]
		p.dst, p.mine, p.theirsFirst = f.dst[at:end], f.mine[at:end], f.theirsFirst
		if !onArrival {
			c.Receive(f.from, spare[at:end])
			continue
		}
		// The kernel is looked up again, because storing r.Kernel would make every application's function escape to the
		// heap.
		p.kernel = c.sig.Type.Kernel(c.sig.Op)
		c.pending = append(c.pending, transfer{c.Context.ReceiveThrough(c.Members[f.from], c.pattern(f.from), spare[at:end], p), end - at})
	}
	c.Wait()
	for i := range count {
		if p := &c.pieces[i]; p.dst != nil {
			left, right := p.mine, spare[i*size:][:len(p.dst)]
			if f.theirsFirst {
				left, right = right, left
			}
			c.combine(r, p.dst, left, right)
			p.dst, p.mine = nil, nil
		}
	}
}

// swapPlain is swap for a member that only keeps what it is sent.
func (c *Call) swapPlain(r Reducer, to int, out []byte, from int, in []byte) {
	size := r.piece()
	c.sendPieces(to, out, size)
	for ; len(in) > size; in = in[size:] {
		c.Receive(from, in[:size])
	}
	c.Receive(from, in)
	c.Wait()
}

func (c *Call) sendPieces(to int, data []byte, size int) {
	for ; len(data) > size; data = data[size:] {
		c.Send(to, data[:size])
	}
	c.Send(to, data)
}

// withPieceSize returns r with the piece size that suits blocks of up to n bytes. n must be the same on every member.
// The piece size has no effect on the order of operations.
func (c *Call) withPieceSize(r Reducer, n int) Reducer {
	r.wide = n >= widePiece && !r.UserDefined && c.teams().multiHost
	return r
}

// piece returns the size of a reduction's messages, in whole units.
func (r Reducer) piece() int {
	switch {
	case r.UserDefined:
		return wholeUnits(reducePiece, r.Unit)
	case r.wide:
		return widePiece
	default:
		return reducePiece // which every scalar divides
	}
}

// segment returns the size of the pieces that are under way at once.
func (r Reducer) segment() int {
	if !r.UserDefined {
		return segmentPieces * r.piece()
	}
	return min(wholeUnits(reduceSegment, r.piece()), segmentPieces*r.piece())
}
