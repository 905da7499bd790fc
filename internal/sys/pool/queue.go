package pool

import "slices"

// A Queue is a first-in, first-out list that stops allocating once it has reached its working size.
type Queue[T any] struct {
	items []T
	head  int
}

// Len returns the number of items queued.
func (q *Queue[T]) Len() int { return len(q.items) - q.head }

// Push adds v at the back.
func (q *Queue[T]) Push(v T) {
	if len(q.items) == cap(q.items) && q.head > len(q.items)/2 {
		q.items, q.head = slices.Delete(q.items, 0, q.head), 0
	}
	q.items = append(q.items, v)
}

// Front returns the oldest item, in place until the next change to the queue.
func (q *Queue[T]) Front() *T { return &q.items[q.head] }

// Items returns all the items, in place until the next change to the queue.
func (q *Queue[T]) Items() []T { return q.items[q.head:] }

// Pop removes and returns the oldest item.
func (q *Queue[T]) Pop() T {
	var zero T
	v := q.items[q.head]
	q.items[q.head] = zero
	q.head++
	if q.head == len(q.items) {
		q.items, q.head = q.items[:0], 0
	}
	return v
}

// Delete removes Items()[i], by moving those behind it.
func (q *Queue[T]) Delete(i int) { q.items = slices.Delete(q.items, q.head+i, q.head+i+1) }

// DeleteFunc removes the items for which del is true, and returns their number.
func (q *Queue[T]) DeleteFunc(del func(T) bool) int {
	before := q.Len()
	q.items = q.items[:q.head+len(slices.DeleteFunc(q.items[q.head:], del))]
	return before - q.Len()
}
