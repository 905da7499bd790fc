package cases

import (
	"errors"
	"slices"
	"sync"

	"github.com/gorun-hpc/mpi/osc"
)

var (
	insertProc      *osc.Proc[entry, entry, struct{}]
	lookUpProc      *osc.Proc[entry, uint64, uint64]
	insertGroupProc *osc.Proc[entry, [groupKeys]entry, struct{}]
	lookUpGroupProc *osc.Proc[entry, [groupKeys]uint64, [groupKeys]uint64]
)

// DeclareProcedures must precede mpi.Init if a case needs procedures. They make gobench its own worker, so other runs
// go without, and measure the worker that programs normally get.
var DeclareProcedures = sync.OnceFunc(func() {
	insertProc = osc.NewProc("gobench.insert", func(part []entry, _ int, e entry) struct{} {
		insert(part, e)
		return struct{}{}
	})
	lookUpProc = osc.NewProc("gobench.lookUp", func(part []entry, _ int, key uint64) uint64 { return find(part, key).value })
	insertGroupProc = osc.NewProc("gobench.insertGroup", func(part []entry, _ int, entries [groupKeys]entry) struct{} {
		insertGroup(part, entries[:])
		return struct{}{}
	})
	lookUpGroupProc = osc.NewProc("gobench.lookUpGroup", func(part []entry, _ int, keys [groupKeys]uint64) (values [groupKeys]uint64) {
		lookUpGroup(part, keys[:], values[:])
		return values
	})
})

// A residentTable is a hashTable in a resident window.
type residentTable struct {
	*hashTable
	win *osc.Window[entry]
}

func newResidentTable(r *rank, bits int) (residentTable, error) {
	if insertProc == nil {
		return residentTable{}, errors.New("needs the flag -procedures")
	}
	win, err := osc.Allocate[entry](r.ctx, r.world, 1<<bits, osc.Resident())
	h := residentTable{newHashTable(r, bits), win}
	h.settle = func() error { return win.Fence(r.ctx) }
	return h, err
}

// hashTableByKey calls a procedure for each key.
func hashTableByKey(r *rank, bits int) (*workload, error) {
	h, err := newResidentTable(r, bits)
	if err != nil {
		return nil, err
	}
	h.store = func() error { return sendAll(h, insertProc, h.entries) }
	h.fetch = func() error { return callAll(h, lookUpProc, h.keys, h.values) }
	return h.workload(func() error { return h.win.Close(r.ctx) })
}

// hashTableByGroup calls a procedure for each group of keys, and so runs the same loops as the version with Alltoallv.
func hashTableByGroup(r *rank, bits int) (*workload, error) {
	h, err := newResidentTable(r, bits)
	if err != nil {
		return nil, err
	}
	const most = exchangeItems / groupKeys
	entries := &buckets[[groupKeys]entry]{make([][groupKeys]entry, most), make([][groupKeys]entry, most)}
	keys := &buckets[[groupKeys]uint64]{make([][groupKeys]uint64, most), make([][groupKeys]uint64, most)}
	values := &buckets[[groupKeys]uint64]{slices.Clone(keys[0]), slices.Clone(keys[1])}
	h.store = func() error {
		regroup(entries, h.entries)
		return sendAll(h, insertGroupProc, entries)
	}
	h.fetch = func() error {
		regroup(keys, h.keys)
		resizeLike(values, keys)
		err := callAll(h, lookUpGroupProc, keys, values)
		for rank, groups := range values {
			for i := range groups {
				copy(h.values[rank][i*groupKeys:], groups[i][:])
			}
		}
		return err
	}
	return h.workload(func() error { return h.win.Close(r.ctx) })
}

// regroup copies items into groups, and fills up the last with zeros.
func regroup[T any](groups *buckets[[groupKeys]T], items *buckets[T]) {
	for rank, rest := range items {
		groups[rank] = groups[rank][:(len(rest)+groupKeys-1)/groupKeys]
		for i := range groups[rank] {
			group := groups[rank][i][:]
			clear(group[copy(group, rest[i*groupKeys:]):])
		}
	}
}

func sendAll[A any](h residentTable, p *osc.Proc[entry, A, struct{}], args *buckets[A]) error {
	for _, to := range h.owners() {
		if err := p.Send(h.ctx, h.win, args[to], to); err != nil {
			return err
		}
	}
	return nil
}

func callAll[A, R any](h residentTable, p *osc.Proc[entry, A, R], args *buckets[A], results *buckets[R]) error {
	var requests [2]osc.Request
	for i, to := range h.owners() {
		requests[i] = p.Icall(h.win, args[to], results[to], to)
	}
	return osc.WaitAll(h.ctx, requests[:]...)
}
