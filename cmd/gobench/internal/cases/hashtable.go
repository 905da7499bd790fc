package cases

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gorun-hpc/mpi/osc"
)

// An entry is a slot of a hash table, which is free while its key is 0. It is also an insert's argument.
type entry struct{ key, value uint64 }

// find returns a key's slot in a table with linear probing, or the free one that it would take.
func find(slots []entry, key uint64) *entry {
	for i := int(key); ; i++ {
		if s := &slots[i&(len(slots)-1)]; s.key == key || s.key == 0 {
			return s
		}
	}
}

// insert adds to a key's value, so that the result does not depend on which rank comes first.
func insert(slots []entry, e entry) {
	s := find(slots, e.key)
	*s = entry{e.key, s.value + e.value}
}

// keyOf returns the nth key. Keys are random, so their highest bit is the owner and their lowest are the first slot.
func keyOf(n int) (owner int, key uint64) {
	key = mix(uint64(n) + 1)
	return int(key >> 63), key
}

var (
	insertProc *osc.Proc[entry, entry, struct{}]
	lookupProc *osc.Proc[entry, uint64, uint64]
)

// DeclareProcedures must precede mpi.Init if a case needs procedures. They make gobench its own worker, so other runs
// go without, and measure the worker that programs normally get.
var DeclareProcedures = sync.OnceFunc(func() {
	insertProc = osc.NewProc("gobench.insert", func(part []entry, _ int, e entry) struct{} {
		insert(part, e)
		return struct{}{}
	})
	lookupProc = osc.NewProc("gobench.lookup", func(part []entry, _ int, key uint64) uint64 { return find(part, key).value })
})

// A hashTable is a rank's part in filling and reading a distributed hash table.
type hashTable struct {
	*rank
	layout
	entries      *buckets[entry]
	keys, values *buckets[uint64]
	// A version supplies these. store inserts entries, by the end of the next settle, and fetch looks up keys into values.
	store, settle, fetch func() error
	// sum adds up the products of a batch's keys and the values found.
	sum uint64
	// serial holds the value that each key should have, by its number.
	serial []uint64
}

func newHashTable(r *rank, bits int) *hashTable {
	return &hashTable{
		rank: r, layout: layout{uint8(bits)}, serial: make([]uint64, 1<<bits),
		entries: newBuckets[entry](), keys: newBuckets[uint64](), values: newBuckets[uint64](),
	}
}

func hashTableByProcedure(r *rank, bits int) (*workload, error) {
	if insertProc == nil {
		return nil, errors.New("needs the flag -procedures")
	}
	win, err := osc.Allocate[entry](r.ctx, r.world, 1<<bits, osc.Resident())
	if err != nil {
		return nil, err
	}
	h := newHashTable(r, bits)
	h.store = func() error {
		for _, to := range r.owners() {
			if err := insertProc.Send(r.ctx, win, h.entries[to], to); err != nil {
				return err
			}
		}
		return nil
	}
	h.settle = func() error { return win.Fence(r.ctx) }
	h.fetch = func() error {
		var requests [2]osc.Request
		for i, from := range r.owners() {
			requests[i] = lookupProc.Icall(win, h.keys[from], h.values[from], from)
		}
		return osc.WaitAll(r.ctx, requests[:]...)
	}
	return &workload{ops: 4 * exchangeItems, run: h.run, check: h.check, close: func() error { return win.Close(r.ctx) }}, h.enterKeys()
}

func hashTableByAlltoallv(r *rank, bits int) (*workload, error) {
	h, slots := newHashTable(r, bits), touchedSlice[entry](1<<bits)
	given, asked, replies := newInbox[entry](), newInbox[uint64](), newBuckets[uint64]()
	h.store = func() error {
		if err := given.exchange(r, h.entries); err != nil {
			return err
		}
		for _, entries := range given.from {
			for _, e := range entries {
				insert(slots, e)
			}
		}
		return nil
	}
	h.settle = func() error { return nil }
	h.fetch = func() error {
		if err := asked.exchange(r, h.keys); err != nil {
			return err
		}
		resizeLike(replies, asked.from)
		for to, keys := range asked.from {
			reply := replies[to]
			for i, key := range keys {
				reply[i] = find(slots, key).value
			}
		}
		return deliver(r, replies, h.values)
	}
	return &workload{ops: 4 * exchangeItems, run: h.run, check: h.check}, h.enterKeys()
}

// enterKeys enters all keys that inserts use, which fills half of the slots. The version that gets further in a turn
// then meets no fuller table than the other.
func (h *hashTable) enterKeys() error {
	err := h.inShares(func(first, end int) error {
		h.entries.reset()
		for n := first; n < end; n++ {
			owner, key := keyOf(n)
			h.entries.add(owner, entry{key, 1})
		}
		return h.store()
	})
	for n := range h.serial {
		h.serial[n] = 1
	}
	return errors.Join(err, h.settle())
}

// inShares calls f for this rank's half of the keys' numbers, in ranges that fit an exchange.
func (h *hashTable) inShares(f func(first, end int) error) error {
	half := len(h.serial) / 2
	for first, end := h.me*half, (h.me+1)*half; first < end; first += exchangeItems {
		if err := f(first, min(first+exchangeItems, end)); err != nil {
			return err
		}
	}
	return nil
}

// nextInsert returns a key's number, and a value to add.
func (h *hashTable) nextInsert(items *stream) (n int, value uint64) {
	v := items.next()
	_, n = h.locate(v)
	return n, v
}

// nextLookup returns a key's number. Half of these keys are not in the table.
func (h *hashTable) nextLookup(items *stream) int { return h.global(h.locate(items.next())) }

// run does all of a batch's inserts before its lookups, which makes their results certain.
func (h *hashTable) run(steps int) error {
	items := h.input(h.me)
	for range steps {
		items = h.bucketInserts(items)
		if err := h.store(); err != nil {
			return err
		}
	}
	if err := h.settle(); err != nil {
		return err
	}
	h.sum = 0
	for range steps {
		items = h.bucketLookups(items)
		if err := h.lookUp(); err != nil {
			return err
		}
	}
	return nil
}

func (h *hashTable) bucketInserts(items stream) stream {
	entries := h.entries
	entries.reset()
	for range exchangeItems {
		n, value := h.nextInsert(&items)
		owner, key := keyOf(n)
		entries.add(owner, entry{key, value})
	}
	return items
}

func (h *hashTable) bucketLookups(items stream) stream {
	keys := h.keys
	keys.reset()
	for range exchangeItems {
		keys.add(keyOf(h.nextLookup(&items)))
	}
	return items
}

// lookUp fetches the values of keys, and adds them to sum.
func (h *hashTable) lookUp() error {
	resizeLike(h.values, h.keys)
	err := h.fetch()
	sum := h.sum
	for owner, keys := range h.keys {
		for i, value := range h.values[owner] {
			sum += keys[i] * value
		}
	}
	h.sum = sum
	return err
}

// check repeats both ranks' inserts on a plain array. It then looks up every key, so that no lost insert goes unseen,
// and compares the sum of those lookups and the batch's.
func (h *hashTable) check(steps int) error {
	inputs := [2]stream{h.input(0), h.input(1)}
	for rank := range inputs {
		for range steps * exchangeItems {
			n, value := h.nextInsert(&inputs[rank])
			h.serial[n] += value
		}
	}
	var want uint64
	for range steps * exchangeItems {
		if n := h.nextLookup(&inputs[h.me]); n < len(h.serial) {
			_, key := keyOf(n)
			want += key * h.serial[n]
		}
	}
	err := h.inShares(func(first, end int) error {
		h.keys.reset()
		for n := first; n < end; n++ {
			owner, key := keyOf(n)
			h.keys.add(owner, key)
			want += key * h.serial[n]
		}
		return h.lookUp()
	})
	if err == nil && h.sum != want {
		return fmt.Errorf("%w in the table or in a lookup", errWrong)
	}
	return err
}
