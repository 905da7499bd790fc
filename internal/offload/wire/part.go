package wire

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/procedure"
)

// PartHeaderSize is the size of the header of every request that is only for a resident part.
const PartHeaderSize = 64

// ForPart reports whether an operation is only for a resident part.
func (op Op) ForPart() bool { return op >= PartUpdate && op <= PartCall }

// Blocks are Count ranges of Len bytes in a part, of which the first starts at Offset and each next Stride later.
type Blocks struct{ Offset, Len, Stride, Count int }

// Range returns the Blocks for n bytes at an offset.
func Range(offset, n int) Blocks { return Blocks{offset, n, n, 1} }

// Bytes returns the size of all blocks together.
func (b Blocks) Bytes() int { return b.Count * b.Len }

// Check fails unless there are blocks, they lie within size bytes, and they hold whole numbers of the given size.
func (b Blocks) Check(size, number int) error {
	if err := btl.CheckRange(b.Offset, b.Len, size); err != nil {
		return err
	}
	if b.Count < 1 || b.Len < 1 || b.Stride < b.Len || b.Count-1 > (size-b.Offset-b.Len)/b.Stride {
		return fmt.Errorf("%w: blocks %+v in a part of %d bytes", btl.ErrRange, b, size)
	}
	if b.Len%number != 0 {
		return fmt.Errorf("%w: blocks %+v of numbers with %d bytes", btl.ErrBadAtomic, b, number)
	}
	return nil
}

func (r *Request) putPartHeader(b []byte) {
	words := [...]uint64{r.Tail.DataKey, 0, uint64(r.Blocks.Offset), uint64(r.Blocks.Len), uint64(r.Blocks.Stride), uint64(r.Blocks.Count)}
	if r.Op == PartCall {
		words = [...]uint64{r.Tail.DataKey, r.Procedure.Name, r.Procedure.Types, uint64(r.From), 0, r.Count}
	}
	for i, word := range words {
		le.PutUint64(b[CommonSize+8*i:], word)
	}
	if r.Op != PartCall {
		r.Update.Put(b[24:])
	}
}

func (r *Request) parsePartHeader(b []byte) (err error) {
	word := func(i int) uint64 { return le.Uint64(b[CommonSize+8*i:]) }
	r.Tail.DataKey = word(0)
	if r.Op == PartCall {
		r.Procedure, r.From, r.Count = procedure.ID{Name: word(1), Types: word(2)}, int(word(3)), word(5)
		return nil
	}
	r.Blocks = Blocks{int(word(2)), int(word(3)), int(word(4)), int(word(5))}
	r.Update, err = datatype.ParseUpdate(b[24:])
	return err
}

// Counted returns the name under which the counters have a request for a part.
func (r *Request) Counted() string {
	switch {
	case r.Op == PartCall:
		return "call"
	case r.Update.Op == datatype.NoOp:
		return "get"
	case r.Update.Op == datatype.Replace && r.Flags&WantResult == 0:
		return "put"
	}
	return "atomic"
}

// MaxCalls is the most calls in one request, which matters where the arguments are empty.
const MaxCalls = 1 << 16
