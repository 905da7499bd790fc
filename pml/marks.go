package pml

import "github.com/gorun-hpc/mpi/internal/sys/pool"

// Marks lets a caller that waits for any of many requests find a finished one without looking at them all. The marks
// are only hints, because all such callers share them, and each may rearrange its requests between waits.
type Marks struct {
	// Cursor is where the next search of the requests starts, and Latest the place of the last one found.
	Cursor, Latest int
	done           pool.Queue[int]
}

// Mark makes NextDone return place once r is done. r must not be done yet, and Notify must not have been called on it.
func (r *Request) Mark(place int) { r.place, r.notify = int32(place), (*marked)(r) }

type marked Request

func (r *marked) Complete(error) { r.layer.Marks.done.Push(int(r.place)) }

// NextDone removes and returns the place of the marked request that finished first, if there is one.
func (m *Marks) NextDone() (place int, ok bool) {
	if m.done.Len() == 0 {
		return 0, false
	}
	return m.done.Pop(), true
}
