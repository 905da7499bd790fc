package cases

// An entry is a slot of a hash table, which is free while its key is 0. It is also an insert's argument.
type entry struct{ key, value uint64 }

// home returns the slot at which the search for a key starts.
func home(slots []entry, key uint64) int { return int(key) & (len(slots) - 1) }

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

// groupKeys is how many keys' slots are fetched from memory together. A search's branches depend on its slot, so
// searches alone would wait for one cache miss after the other.
const groupKeys = 32

// insertGroup is insert for at most groupKeys entries.
func insertGroup(slots, entries []entry) {
	var touched uint64
	for _, e := range entries {
		touched += slots[home(slots, e.key)].key
	}
	use(touched)
	for _, e := range entries {
		insert(slots, e)
	}
}

func lookUpGroup(slots []entry, keys, values []uint64) {
	var touched uint64
	for _, key := range keys {
		touched += slots[home(slots, key)].key
	}
	use(touched)
	for i, key := range keys {
		values[i] = find(slots, key).value
	}
}

// use keeps the compiler from dropping the loads that stand in for a prefetch, which Go lacks.
//
//go:noinline
func use(uint64) {}
