package window

import (
	"encoding/binary"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/client"
)

// A description is what a rank tells the others about its part. It is that rank's row of the window's table.
type description struct {
	summary
	key []byte
}

// A summary is the part of a description that has a fixed size.
type summary struct {
	// Len comes first, so that it can be read by itself.
	Len int64
	Log client.Target
	// Site is the rank's own, and PartSite the worker's for a resident part.
	Site, PartSite uint64
	Worker         btl.PeerID
	KeyLen         uint32
	// ByOrigin lets the origins that map the part apply their scatters, and SharedTail their appends too.
	ByOrigin, SharedTail bool
	Kind                 btl.MemoryKind
}

var summarySize = binary.Size(summary{})

func (d *description) size() int { return summarySize + len(d.key) }

// row returns d, padded to a width.
func (d *description) row(width int) []byte {
	d.KeyLen = uint32(len(d.key))
	row := make([]byte, width)
	_, _ = binary.Encode(row, binary.LittleEndian, &d.summary) // the width is at least d.size
	copy(row[summarySize:], d.key)
	return row
}

// describe returns a rank's description. It needs no lock.
func (w *Window) describe(rank int) (d description) {
	row := make([]byte, w.table.Width())
	w.table.Read(row, rank)
	_, _ = binary.Decode(row, binary.LittleEndian, &d.summary) // the width is at least this rank's own size
	key := row[summarySize:]
	d.key = key[:min(int(d.KeyLen), len(key))] // unpacking reports a damaged key
	return d
}

// lenOf is the Len of describe, and allocates nothing.
func (w *Window) lenOf(rank int) int {
	var word [8]byte
	w.table.Read(word[:], rank)
	return int(binary.LittleEndian.Uint64(word[:]))
}
