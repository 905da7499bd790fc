package pool

import (
	"context"
	"sync"
)

// An Inbox is like a channel of unlimited capacity, for one consumer. Adding never blocks.
type Inbox[T any] struct {
	mu    sync.Mutex
	items []T
	err   error
	wake  chan struct{}
}

// NewInbox returns an empty queue.
func NewInbox[T any]() *Inbox[T] { return &Inbox[T]{wake: make(chan struct{}, 1)} }

// Add appends an item, unless the queue has ended.
func (q *Inbox[T]) Add(item T) {
	q.mu.Lock()
	if q.err == nil {
		q.items = append(q.items, item)
	}
	q.mu.Unlock()
	q.signal()
}

// End makes Take return err once the items run out. Only the first call has an effect.
func (q *Inbox[T]) End(err error) {
	q.mu.Lock()
	if q.err == nil {
		q.err = err
	}
	q.mu.Unlock()
	q.signal()
}

// Take waits for the oldest item.
func (q *Inbox[T]) Take(ctx context.Context) (T, error) {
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

func (q *Inbox[T]) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}
