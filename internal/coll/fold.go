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

// Take combines a message straight from the transport's memory, and leaves the piece empty.
func (p *piece) Take(theirs []byte) {
	if p.theirsFirst {
		p.kernel(p.dst, theirs, p.mine)
	} else {
		p.kernel(p.dst, p.mine, theirs)
	}
	p.dst, p.mine = nil, nil
}

// swap sends out, which may be f.dst, and does f, each for at most a segment. spare is as long as f.dst.
// Both go in pieces, so that one is combined while the next is on its way.
func (c *Call) swap(r Reducer, to int, out []byte, f *fold, spare []byte) {
	size := r.piece()
	c.sendPieces(to, out, size)
	// Nothing may be stored in dst while a send has it on loan.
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
		// Keeping r.Kernel would move the application's functions to the heap.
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

// withPieceSize returns r with the pieces that suit blocks of up to n bytes, where n is the same on every member.
// Pieces have no effect on the order of operations.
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
