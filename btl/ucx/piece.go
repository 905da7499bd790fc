//go:build ucx && cgo && linux

package ucx

import "github.com/gorun-hpc/mpi/btl"

// pieceOverhead is what a batch with one piece adds to its data.
const pieceOverhead = batchHeader + frameHeader + btl.PieceHeader

// SendPiece implements btl.PieceSender. Where sends are cheap a piece fills one of UCX's fragments, which spares the
// receiver the copy that puts fragments together again.
func (c *conn) SendPiece(tag btl.Tag, id, offset uint64, data []byte) int {
	n := min(len(data), maxMessage-btl.PieceHeader)
	if room := c.m.fragmentSize - pieceOverhead; c.m.cheapSends && room >= btl.MinMessage {
		if c.inFlight >= maxInFlight {
			return 0
		}
		c.flush()
		n = min(n, room)
	}
	b := c.Reserve(btl.PieceHeader + n)
	if b == nil {
		return 0
	}
	btl.PutPieceHeader(b, id, offset)
	copy(b[btl.PieceHeader:], data)
	c.Commit(tag)
	return n
}
