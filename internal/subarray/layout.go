package subarray

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A Box is a part of an array with the extents Dims. It counts elements.
type Box struct{ Dims, Start, Count []int }

// Check says why b is no part of an array of length elements.
func (b Box) Check(length int) error {
	if len(b.Start) != len(b.Dims) || len(b.Count) != len(b.Dims) {
		return fmt.Errorf("the box has %d Dims, but %d Start and %d Count", len(b.Dims), len(b.Start), len(b.Count))
	}
	if device.Any() {
		if err := CheckIndices(b.Dims, b.Start, b.Count); err != nil {
			return err
		}
	}
	cells, err := countCells(b.Dims, 1)
	if err != nil {
		return err
	}
	for dim, extent := range b.Dims {
		if start, count := b.Start[dim], b.Count[dim]; start < 0 || count < 0 || count > extent-start {
			return fmt.Errorf("a box of %d elements from %d on lies outside dimension %d, whose extent is %d", count, start, dim, extent)
		}
	}
	return checkLength(length, cells)
}

// CheckIndices refuses lists of extents or indices that lie on a device.
func CheckIndices(lists ...[]int) error {
	for _, list := range lists {
		if err := stage.Refuse(raw.Bytes(list)); err != nil {
			return fmt.Errorf("extents and indices cannot lie in %w", err)
		}
	}
	return nil
}

var errOverflow = errors.New("the product of the extents overflows")

// countCells returns the product of dims, provided that an int can count the bytes of so many elements.
func countCells(dims []int, elemSize int) (int, error) {
	cells := 1
	for dim, extent := range dims {
		if extent < 0 {
			return 0, fmt.Errorf("extent %d of dimension %d is negative", extent, dim)
		}
		if extent > 0 && cells > math.MaxInt/elemSize/extent {
			return 0, errOverflow
		}
		cells *= extent
	}
	return cells, nil
}

func checkLength(length, cells int) error {
	if length != cells {
		return fmt.Errorf("array has length %d, and its extents need %d", length, cells)
	}
	return nil
}

// A layout is where the bytes of a box lie in its array: in runs, within as few nested loops as possible.
type layout struct {
	// offset is that of the first run, and size the sum of all.
	offset, run, size int
	// loops has the innermost first, and is empty if the box is contiguous.
	loops []loop
}

// A loop repeats what is inside it count times.
type loop struct {
	count int
	// strides has the distances from one repetition to the next.
	strides [2]int
}

// Bytes lie either in their array or packed in a buffer. These two index loop.strides.
const (
	inArray = iota
	packed
)

// set makes l the layout of a box that has passed Check. It reuses l's memory.
func (l *layout) set(b Box, elemSize int) {
	*l = layout{run: elemSize, size: elemSize, loops: l.loops[:0]}
	stride := elemSize
	for dim := len(b.Dims) - 1; dim >= 0; dim-- {
		count, outer := b.Count[dim], len(l.loops)-1
		switch {
		case count == 0:
			*l = layout{loops: l.loops[:0]}
			return
		case count == 1:
		case outer < 0 && l.run == stride:
			l.run *= count
		case outer >= 0 && l.loops[outer].count*l.loops[outer].strides[inArray] == stride:
			l.loops[outer].count *= count
		default:
			l.loops = append(l.loops, loop{count, [2]int{inArray: stride, packed: l.size}})
		}
		l.offset += b.Start[dim] * stride
		l.size *= count
		stride *= b.Dims[dim]
	}
}

func (l *layout) contiguous() bool { return len(l.loops) == 0 }

// within returns the bytes of a contiguous box.
func (l *layout) within(array []byte) []byte { return array[l.offset:][:l.size] }

// cut divides the box, in order, into layouts of less than twice size bytes, or else of one run.
func (l *layout) cut(size int) (pieces []layout) {
	if l.contiguous() {
		return []layout{*l}
	}
	last := len(l.loops) - 1
	outer := l.loops[last]
	if last > 0 && outer.strides[packed] > size {
		for i := range outer.count {
			slab := layout{l.offset + i*outer.strides[inArray], l.run, outer.strides[packed], l.loops[:last]}
			pieces = append(pieces, slab.cut(size)...)
		}
		return pieces
	}
	each := (size-1)/outer.strides[packed] + 1
	for from := 0; from < outer.count; from += each {
		count := min(each, outer.count-from)
		piece := layout{l.offset + from*outer.strides[inArray], l.run, count * outer.strides[packed], slices.Clone(l.loops)}
		piece.loops[last].count = count
		pieces = append(pieces, piece)
	}
	return pieces
}

// pack copies the box to buf.
func (l *layout) pack(buf, array []byte) {
	copyLoops(buf, array[l.offset:], l.loops, l.run, packed, inArray)
}

// unpack copies data to the box or, if it is shorter, to the box's start.
func (l *layout) unpack(array, data []byte) {
	array = array[l.offset:]
	if len(data) == l.size {
		copyLoops(array, data, l.loops, l.run, inArray, packed)
		return
	}
	for i := len(l.loops) - 1; i >= 0; i-- {
		for strides := l.loops[i].strides; len(data) >= strides[packed]; {
			copyLoops(array, data, l.loops[:i], l.run, inArray, packed)
			array, data = array[strides[inArray]:], data[strides[packed]:]
		}
	}
	copy(array, data)
}

// copyLoops copies the runs of nested loops. to and from say how dst and src hold them.
func copyLoops(dst, src []byte, loops []loop, run, to, from int) {
	if len(loops) == 0 {
		copy(dst[:run], src)
		return
	}
	outer, inner := &loops[len(loops)-1], loops[:len(loops)-1]
	dstStride, srcStride := outer.strides[to], outer.strides[from]
	if len(inner) == 0 {
		raw.CopyStrided(dst, src, outer.count, run, dstStride, srcStride)
		return
	}
	for i := range outer.count {
		copyLoops(dst[i*dstStride:], src[i*srcStride:], inner, run, to, from)
	}
}
