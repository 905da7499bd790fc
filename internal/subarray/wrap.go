package subarray

import "github.com/gorun-hpc/mpi/internal/sys/raw"

// wrapRuns is how many runs are copied one way before the other, so that their lines and pages stay in the nearest
// cache and TLB.
const wrapRuns = 128

// wrapWith trades two opposite borders at which the rank is its own neighbour. Along the last dimension, the cells of
// both lie side by side at the ends of the rows, so copying them together fetches each cache line once.
func (b *border) wrapWith(opposite *border, array []byte) {
	w := wrap{array, b.inner.run, [2]int{opposite.ghost.offset, b.ghost.offset}, [2]int{b.inner.offset, opposite.inner.offset}}
	w.copy(b.inner.loops, 0)
}

// A wrap is two copies of one shape within an array.
type wrap struct {
	array    []byte
	run      int
	to, from [2]int
}

// copy makes both copies for the runs of loops, which start at bytes after the first of all.
func (w *wrap) copy(loops []loop, at int) {
	if len(loops) == 0 {
		w.copyRuns(at, 1, 0)
		return
	}
	inner := loops[:len(loops)-1]
	count, stride := loops[len(inner)].count, loops[len(inner)].strides[inArray]
	if len(inner) == 0 {
		for i := 0; i < count; i += wrapRuns {
			w.copyRuns(at+i*stride, min(wrapRuns, count-i), stride)
		}
		return
	}
	for i := range count {
		w.copy(inner, at+i*stride)
	}
}

func (w *wrap) copyRuns(at, n, stride int) {
	for way := range w.to {
		raw.CopyStrided(w.array[at+w.to[way]:], w.array[at+w.from[way]:], n, w.run, stride, stride)
	}
}
