// Package queue hands work to an event loop without ever holding up the sender.
package queue

import (
	"context"
	"sync"
)

// A Queue is a channel without a capacity, for one consumer. Adding never blocks.
type Queue[T any] struct {
	mu    sync.Mutex
	items []T
	err   error
	wake  chan struct{}
}

// New returns an empty queue.
func New[T any]() *Queue[T] { return &Queue[T]{wake: make(chan struct{}, 1)} }

// Add appends an item, unless the queue has ended.
func (q *Queue[T]) Add(item T) {
	q.mu.Lock()
	if q.err == nil {
		q.items = append(q.items, item)
	}
	q.mu.Unlock()
	q.signal()
}

// End has Take return err once the items run out. The first call counts.
func (q *Queue[T]) End(err error) {
	q.mu.Lock()
	if q.err == nil {
		q.err = err
	}
	q.mu.Unlock()
	q.signal()
}

// Take waits for the oldest item.
func (q *Queue[T]) Take(ctx context.Context) (T, error) {
	var zero T
	for {
		q.mu.Lock()
		if len(q.items) > 0 {
			item := q.items[0]
			q.items[0], q.items = zero, q.items[1:]
			q.mu.Unlock()
			return item, nil
		}
		err := q.err
		q.mu.Unlock()
		if err != nil {
			return zero, err
		}
		select {
		case <-q.wake:
		case <-ctx.Done():
			return zero, context.Cause(ctx)
		}
	}
}

func (q *Queue[T]) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}
