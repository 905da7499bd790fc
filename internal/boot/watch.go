package boot

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
)

// A RankError says that a call could not complete because another rank failed.
type RankError struct {
	Rank  int
	Cause error
}

func (e *RankError) Error() string { return fmt.Sprintf("rank %d failed: %v", e.Rank, e.Cause) }

func (e *RankError) Unwrap() error { return e.Cause }

var errExchangedTwice = errors.New("this rank has already joined the job")

// What a rank reports while it is inside a call to its launcher.
const (
	WaitingForRanks = "waiting in Init for the other ranks to start"
	waitingToFinish = "waiting in Close for the other ranks to finish"
)

// watchers holds a rank's observer, and keeps the events that precede it.
type watchers struct {
	mu       sync.Mutex
	observer Observer
	earlier  []func(Observer)
	waiting  atomic.Pointer[string]
}

func (w *watchers) Watch(o Observer) {
	w.mu.Lock()
	w.observer = o
	earlier := w.earlier
	w.earlier = nil
	w.mu.Unlock()
	for _, event := range earlier {
		event(o)
	}
}

// deliver calls event now, or once there is an observer.
func (w *watchers) deliver(event func(Observer)) {
	w.mu.Lock()
	o := w.observer
	if o == nil {
		w.earlier = append(w.earlier, event)
	}
	w.mu.Unlock()
	if o != nil {
		event(o)
	}
}

func (w *watchers) rankFailed(rank int, cause error) {
	w.deliver(func(o Observer) { o.RankFailed(rank, cause) })
}

// waitIn has describe mention what, until the returned function is called.
func (w *watchers) waitIn(what string) (done func()) {
	w.waiting.Store(&what)
	return func() { w.waiting.Store(nil) }
}

func (w *watchers) describe() string {
	w.mu.Lock()
	o := w.observer
	w.mu.Unlock()
	var text string
	if what := w.waiting.Load(); what != nil {
		text = *what + "\n"
	}
	if o != nil {
		text += o.Describe()
	}
	return text
}

// Section lays out a rank's description under its title.
func Section(title, description string) string {
	description = strings.TrimSpace(description)
	if description == "" {
		description = "not waiting in the library"
	}
	return title + ":\n  " + strings.ReplaceAll(description, "\n", "\n  ") + "\n"
}

// await waits for done to close. If ctx has ended too, done wins.
func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
		select {
		case <-done:
		default:
			return context.Cause(ctx)
		}
	}
	return nil
}
