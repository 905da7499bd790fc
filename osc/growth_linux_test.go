package osc_test

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/osc"
)

// holdings is what the process has of the things that a window takes.
type holdings struct{ addresses, descriptors, objects int }

// measure is collective. Its result is rank 0's.
func (r member) measure() (h holdings) {
	r.barrier()
	defer r.barrier()
	if r.me != 0 {
		return h
	}
	statm, err := os.ReadFile("/proc/self/statm")
	r.must(err)
	_, err = fmt.Sscan(string(statm), &h.addresses)
	r.must(err)
	descriptors, err := os.ReadDir("/proc/self/fd")
	r.must(err)
	// Cleanups run in the background after a collection, and their own objects go only in the next one.
	runtime.GC()
	r.until(cleanupsHaveRun)
	runtime.GC()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	return holdings{h.addresses * os.Getpagesize(), len(descriptors), int(heap.HeapObjects)}
}

func cleanupsHaveRun() bool {
	counts := []metrics.Sample{{Name: "/gc/cleanups/queued:cleanups"}, {Name: "/gc/cleanups/executed:cleanups"}}
	metrics.Read(counts)
	return counts[1].Value.Uint64() >= counts[0].Value.Uint64()
}

// useEveryPath reaches each other rank directly and through its worker.
func useEveryPath(r member, w *osc.Window[byte]) {
	for to := range r.n {
		one := []byte{1}
		r.must(errors.Join(w.Put(r.ctx, one, to, 8+r.me), w.Append(r.ctx, one, to), w.Accumulate(r.ctx, one, to, 16, mpi.Sum)))
	}
}

func TestClosedWindowsGiveTheirAddressesBack(t *testing.T) {
	const windows, size = 20, 512 << 20
	each(t, placements()[3:], 2, func(r member) {
		before := r.measure()
		for range windows {
			w := open[byte](r, size)
			useEveryPath(r, w)
			r.must(w.Close(r.ctx))
		}
		// One mapping kept for each window would make 10 GiB. Some may wait for a collection, and new threads take some.
		assert.Less(r, r.measure().addresses-before.addresses, 5<<30)
	})
}

func TestClosedWindowsKeepNothing(t *testing.T) {
	const windows = 150
	transports := testjob.Transports()
	each(t, append(placements()[4:5], setup{transports[0], maker{create: true}}), 2, func(r member) {
		cycle := func(n int) {
			for range n {
				w := open[byte](r, 32)
				useEveryPath(r, w)
				r.must(errors.Join(w.Lock(r.ctx, r.next(), osc.Shared), w.Close(r.ctx)))
			}
		}
		cycle(10)
		before := r.measure()
		cycle(windows)
		after := r.measure()
		assert.LessOrEqual(r, after.descriptors, before.descriptors)
		assert.Less(r, after.objects-before.objects, windows)
	})
}

func TestKeptSlicesNeitherFaultNorAlias(t *testing.T) {
	const size = 512 << 20 // so that every Close collects
	each(t, placements()[3:4], 2, func(r member) {
		var kept [][]byte
		for round := range 6 {
			w := open[byte](r, size)
			useEveryPath(r, w)
			r.must(w.Fence(r.ctx))
			switch round {
			case 0:
				kept = append(kept, w.Local())
			case 1:
				kept = append(kept, w.Appended())
			case 2:
				view, err := w.View(r.next())
				r.must(err)
				kept = append(kept, view)
			}
			for _, slice := range kept[:min(round, len(kept))] {
				assert.Zero(r, slice[0])
			}
			r.must(w.Close(r.ctx))
			if round == 3 {
				assert.Zero(r, w.Local()[size-1])
			}
		}
	})
}

// An operation that bypasses the lock may still be copying when Close gives addresses back.
func TestMappedOperationsOutlastClose(t *testing.T) {
	const size = 8 << 20
	each(t, placements()[3:4], 2, func(r member) {
		buf := make([]byte, size)
		for _, op := range []func(w *osc.Window[byte], to int) error{
			func(w *osc.Window[byte], to int) error { return w.Put(r.ctx, buf, to, 0) },
			func(w *osc.Window[byte], to int) error { return w.Get(r.ctx, buf, to, 0) },
			func(w *osc.Window[byte], to int) error { return w.Accumulate(r.ctx, buf[:size/8], to, 0, mpi.Sum) },
			func(w *osc.Window[byte], to int) error {
				return w.PutStrided(r.ctx, buf, to, 0, osc.Strides{Count: size / 64, Len: 8, Local: 64, Remote: 64})
			},
		} {
			for to := range r.n {
				w := open[byte](r, size)
				var user sync.WaitGroup
				if r.me == 0 {
					r.must(op(w, to))
					begun := make(chan struct{})
					user.Go(func() {
						var err error
						for close(begun); err == nil; {
							err = op(w, to)
						}
						assert.ErrorIs(r, err, mpi.ErrClosed)
					})
					<-begun
				}
				r.must(w.Close(r.ctx))
				runtime.GC()
				user.Wait()
			}
		}
	})
}
