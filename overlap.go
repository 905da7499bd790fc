package mpi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

var errOverlap = errors.New("send and recv overlap in part")

// checkOverlap checks that out, which a call writes, does not overlap in, unless it starts exactly where inPlace does.
func checkOverlap[T any](in, out, inPlace []T) error {
	if raw.Overlap(raw.Bytes(in), raw.Bytes(out)) && (len(inPlace) == 0 || &inPlace[0] != &out[0]) {
		return errOverlap
	}
	return nil
}

// An extent is the range of addresses of one rank's block.
type extent struct {
	start, end uint64
	rank       int
}

func extentOf[T any](blocks [][]T, rank int) extent {
	b := raw.Bytes(blocks[rank])
	return extent{raw.Address(b), raw.Address(b) + uint64(len(b)), rank}
}

// inOrderAndApart reports whether recv's blocks follow each other in memory, and no block of send lies between the first
// and the last. That is the usual case, which needs no sorting.
func inOrderAndApart(send, recv raw.Rows) bool {
	var start, end uint64
	for rank := range recv.Len() {
		if b := recv.At(rank); len(b) > 0 {
			if raw.Address(b) < end {
				return false
			}
			start, end = cmp.Or(start, raw.Address(b)), raw.Address(b)+uint64(len(b))
		}
	}
	for rank := range send.Len() {
		if b := send.At(rank); raw.Address(b) < end && raw.Address(b)+uint64(len(b)) > start {
			return false
		}
	}
	return true
}

// checkApart checks that recv's blocks overlap neither each other nor send's, except that recv[i] may start where send[i] does.
func checkApart[T any](send, recv [][]T) error {
	if inOrderAndApart(raw.RowsOf(send), raw.RowsOf(recv)) {
		return nil
	}
	scratch := pool.NewBuffer(len(recv) * raw.Size[extent]())
	defer scratch.Free()
	written := raw.Slice[extent](scratch.Bytes)[:0]
	for rank := range recv {
		if len(recv[rank]) > 0 {
			written = append(written, extentOf(recv, rank))
		}
	}
	slices.SortFunc(written, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(written); i++ {
		if a, b := written[i-1], written[i]; a.end > b.start {
			return fmt.Errorf("recv[%d] and recv[%d] overlap", a.rank, b.rank)
		}
	}
	for rank := range send {
		read := extentOf(send, rank)
		i := sort.Search(len(written), func(i int) bool { return written[i].end > read.start })
		for ; i < len(written) && max(written[i].start, read.start) < read.end; i++ {
			if w := written[i]; w.rank != rank || w.start != read.start {
				return fmt.Errorf("%w: send[%d] and recv[%d]", errOverlap, rank, w.rank)
			}
		}
	}
	return nil
}
