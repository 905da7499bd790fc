package pml

import "github.com/gorun-hpc/mpi/internal/sys/pool"

// Marks lets a waiter for any of many requests find one that is done without looking at them all.
// They are only hints: several waiters share them, and each may rearrange its requests between waits.
type Marks struct {
	// Cursor is where the next search of the requests starts, and Latest the place of the last one found.
	Cursor, Latest int
	done           pool.Queue[int]
}

// Mark has place returned by NextDone once r is done. r is not done yet, and has no Notify of its own.
func (r *Request) Mark(place int) { r.place, r.notify = place, (*marked)(r) }

type marked Request

func (r *marked) Complete(error) { r.layer.Marks.done.Push(r.place) }

// NextDone takes the place of the oldest marked request that is done, if there is one.
func (m *Marks) NextDone() (place int, ok bool) {
	if m.done.Len() == 0 {
		return 0, false
	}
	return m.done.Pop(), true
}
