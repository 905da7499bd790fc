package cases

import (
	"errors"
	"fmt"
	"slices"
)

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

func hashTableByAlltoallv(r *rank, bits int) (*workload, error) {
	slots, free, err := hugeSlice[entry](1 << bits)
	if err != nil {
		return nil, err
	}
	h := newHashTable(r, bits)
	given, asked, replies := newInbox[entry](), newInbox[uint64](), newBuckets[uint64]()
	h.store = func() error {
		if err := given.exchange(r, h.entries); err != nil {
			return err
		}
		for _, entries := range given.from {
			for group := range slices.Chunk(entries, groupKeys) {
				insertGroup(slots, group)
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
			for i := 0; i < len(keys); i += groupKeys {
				lookUpGroup(slots, keys[i:min(i+groupKeys, len(keys))], replies[to][i:])
			}
		}
		return deliver(r, replies, h.values)
	}
	return h.workload(free)
}

func (h *hashTable) workload(free func() error) (*workload, error) {
	return &workload{ops: 4 * exchangeItems, run: h.run, check: h.check, close: free}, h.enterKeys()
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
