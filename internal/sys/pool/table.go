package pool

import "iter"

// A Table maps ids to values. Its zero value is empty, and it never gives out the id 0.
type Table[T any] struct {
	slots []slot[T]
	free  []uint32
}

type slot[T any] struct {
	// generation is odd while the slot is in use.
	generation uint32
	value      T
}

// Add stores v under a new id.
func (t *Table[T]) Add(v T) uint64 {
	var i uint32
	if n := len(t.free); n > 0 {
		i, t.free = t.free[n-1], t.free[:n-1]
	} else {
		i = uint32(len(t.slots))
		t.slots = append(t.slots, slot[T]{})
	}
	s := &t.slots[i]
	s.generation++
	s.value = v
	return uint64(s.generation)<<32 | uint64(i)
}

// Get returns the value stored under id.
func (t *Table[T]) Get(id uint64) (v T, ok bool) {
	i, generation := uint32(id), uint32(id>>32)
	if int(i) >= len(t.slots) || t.slots[i].generation != generation || generation&1 == 0 {
		return v, false
	}
	return t.slots[i].value, true
}

// Remove forgets id and returns what it named.
func (t *Table[T]) Remove(id uint64) (v T, ok bool) {
	v, ok = t.Get(id)
	if ok {
		t.slots[uint32(id)] = slot[T]{generation: uint32(id>>32) + 1}
		t.free = append(t.free, uint32(id))
	}
	return v, ok
}

// Len returns the number of values stored.
func (t *Table[T]) Len() int { return len(t.slots) - len(t.free) }

// All yields every id with its value. The loop may add and remove entries.
func (t *Table[T]) All() iter.Seq2[uint64, T] {
	return func(yield func(uint64, T) bool) {
		for i := 0; i < len(t.slots); i++ {
			if s := t.slots[i]; s.generation&1 == 1 && !yield(uint64(s.generation)<<32|uint64(i), s.value) {
				return
			}
		}
	}
}
