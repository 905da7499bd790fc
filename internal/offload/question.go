package offload

import (
	"sync"
	"time"
)

// questions holds the callbacks of the instructions of one kind that have not been answered, oldest first.
type questions[T any] struct {
	mu      sync.Mutex
	waiting []func(T)
}

// Ping calls answered once the worker has shown that it is still alive, which may be never. answered must not block.
func (s *Session) Ping(answered func()) {
	s.pings.add(func(int64) { answered() })
	go func() { _ = s.channel.Send(tellTime) }() // if this fails, so does the reading
}

// Loss returns why the worker has gone, or nil if it is alive or neither is known within patience.
func (s *Session) Loss(patience time.Duration) error {
	alive := make(chan struct{})
	s.Ping(func() { close(alive) })
	select {
	case <-s.ended:
		return s.Lost()
	case <-alive:
	case <-time.After(patience):
	}
	return nil
}

// Describe calls answer with a line for each of the worker's procedures that has not returned. It may never do so.
// answer must not block.
func (s *Session) Describe(answer func(lines []string)) {
	s.descriptions.add(answer)
	go func() { _ = s.channel.Send(describe) }() // if this fails, so does the reading
}

func (q *questions[T]) add(answered func(T)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, answered)
}

func (q *questions[T]) answer(value T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) > 0 {
		q.waiting[0](value)
		q.waiting = q.waiting[1:]
	}
}
