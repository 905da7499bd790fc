package cases

import (
	"errors"
	"sync"

	"github.com/gorun-hpc/mpi/osc"
)

// A tableProcs is the procedures of one version.
type tableProcs struct {
	insert *osc.Proc[entry, entry, struct{}]
	lookUp *osc.Proc[entry, uint64, uint64]
}

var prefetching, plain tableProcs

func newTableProcs(name string) tableProcs {
	return tableProcs{
		osc.NewProc(name+".insert", func(part []entry, _ int, e entry) struct{} {
			insert(part, e)
			return struct{}{}
		}),
		osc.NewProc(name+".lookUp", func(part []entry, _ int, key uint64) uint64 { return find(part, key).value }),
	}
}

// DeclareProcedures must precede mpi.Init if a case needs procedures. They make gobench its own worker, so other runs
// go without, and measure the worker that programs normally get.
var DeclareProcedures = sync.OnceFunc(func() {
	prefetching, plain = newTableProcs("prefetching"), newTableProcs("plain")
	prefetching.insert.Prefetch(func(part []entry, e entry) int { return home(part, e.key) })
	prefetching.lookUp.Prefetch(home)
})

// hashTableBy returns the version that calls procedures on a resident window.
func hashTableBy(procs *tableProcs) func(r *rank, bits int) (*workload, error) {
	return func(r *rank, bits int) (*workload, error) {
		if procs.insert == nil {
			return nil, errors.New("needs the flag -procedures")
		}
		win, err := osc.Allocate[entry](r.ctx, r.world, 1<<bits, osc.Resident())
		if err != nil {
			return nil, err
		}
		h := newHashTable(r, bits)
		h.store = func() error {
			for _, to := range r.owners() {
				if err := procs.insert.Send(r.ctx, win, h.entries[to], to); err != nil {
					return err
				}
			}
			return nil
		}
		h.settle = func() error { return win.Fence(r.ctx) }
		h.fetch = func() error {
			var requests [2]osc.Request
			for i, to := range r.owners() {
				requests[i] = procs.lookUp.Icall(win, h.keys[to], h.values[to], to)
			}
			return osc.WaitAll(r.ctx, requests[:]...)
		}
		return h.workload(func() error { return win.Close(r.ctx) })
	}
}
