package window

import (
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// A closed window's mappings are retired at once: their pages are freed and replaced by zeros. Their addresses are
// unmapped only once nothing can use them, which means no peer, no worker and no operation that bypasses the lock. If
// the application has had a slice of them, shm.CreateLendable says what happens.

// A fate says what becomes of the addresses of this rank's part: either Local hands them to the application, or Close
// unmaps them. The two can race, so the fate is decided atomically, and only once.
type fate struct{ atomic.Uint32 }

const (
	undecided uint32 = iota
	handedOut
	unmapped
)

// choose decides the fate unless that has been done, and reports whether it is the one wanted.
func (f *fate) choose(wanted uint32) bool {
	return f.CompareAndSwap(undecided, wanted) || f.Load() == wanted
}

// Local returns this rank's part, for the application.
func (w *Window) Local() []byte {
	if w.fate.Load() == handedOut {
		return w.local
	}
	return w.handOut()
}

func (w *Window) handOut() []byte {
	if w.fate.choose(handedOut) {
		return w.local
	}
	return make([]byte, len(w.local)) // a closed window reads as zeros
}

// allocate provides this rank's part.
func (w *Window) allocate(o Options) (memory btl.Memory, err error) {
	if o.Borrow || o.Len == 0 {
		w.local = o.Memory
		w.fate.choose(handedOut)
		_, kind := device.Of(w.local)
		return btl.Memory{Bytes: w.local, Kind: kind}, nil
	}
	if w.segment, err = shm.CreateLendable("window", w.layout(o.Len).Bytes()); err != nil {
		return memory, err
	}
	size := o.Len * o.Type.Size
	w.local = w.segment.Bytes[:size:size]
	return btl.Memory{Bytes: w.segment.Bytes, File: w.segment.File}, nil
}

// publish lets operations use a mapped part without the lock.
func (t *target) publish(mapped []byte) {
	w := t.w
	if t.peer == w.rank.Process.Self && w.segment == nil {
		// This is the caller's own slice, which nothing may touch after Close. Close can wait only for operations
		// that take the lock.
		return
	}
	t.part = &mapped
	if t.peer == w.rank.Process.Self {
		w.ownPart = t.part
	}
	if !w.rank.Counting {
		t.m.mapped.Store(t.part)
	}
}

func (t *target) closeRemote() {
	if mapping := t.remote.Retire(); mapping != nil && t.part != nil && !t.viewed {
		shm.UnmapAfter(t.part, mapping.Unmap)
	}
	t.remote, t.part = nil, nil
}

// returnLeases closes the remote keys of the parts that are not mapped. Their owners close those parts as soon as every
// rank has finished, and would fail if this rank were slow to answer then. A later operation opens the key again.
func (w *Window) returnLeases() {
	for _, t := range w.targets {
		if t.part == nil && t.calls == 0 && !t.puts.open() && !t.updates.open() {
			t.closeRemotes()
		}
	}
	w.rank.Engine.Push()
}

// takeBack revokes all access to this rank's part after the failure cause, and returns the error to report. released is
// done once the worker has stopped using the part. Ranks that map it are cut off by retiring the segment.
func (w *Window) takeBack(cause error, released *progress.Counter) error {
	if w.region == nil {
		return cause
	}
	defer w.retireSegment()
	if len(w.local) == 0 || w.fate.Load() != handedOut {
		w.region.Close()
		return cause
	}
	return w.rank.Port.TakeBack(cause, []*bml.Region{w.region}, released, false)
}

func (w *Window) retireSegment() {
	if w.segment != nil {
		w.segment.CloseFile()
		w.retiring = w.segment
		w.retireUnlessReading()
	}
}

// retireUnlessReading retires the segment, unless a queue's consumer is reading a record in it, which must not turn
// into zeros. In that case Backing.EndRead calls it again.
func (w *Window) retireUnlessReading() {
	if w.retiring != nil && !w.reading {
		w.retiring.Retire()
		w.retiring = nil
	}
}

// freeMemory frees this rank's part, once the worker has stopped using it. Repeats do nothing.
func (w *Window) freeMemory() {
	if w.region != nil {
		w.region.Close()
	}
	if w.segment == nil {
		return
	}
	w.retireSegment()
	segment, part := w.segment, w.ownPart
	w.segment, w.ownPart = nil, nil
	unmap := func(inUse error) { segment.Free(part, inUse != nil || w.lateAppends || !w.fate.choose(unmapped)) }
	if w.region == nil {
		unmap(nil)
	} else {
		w.region.Revoke(unmap)
	}
}
