package dial

import (
	"context"
	"errors"
	"sync"
)

// maxLogins bounds the logins that are under way at once.
const maxLogins = 32

// ErrQueued says that a host was waiting for its turn when its context ended.
var ErrQueued = errors.New("its turn had not come")

// Turns bounds the logins under way. The bound falls with each refusal, and so finds how many a jump host takes.
type Turns struct {
	free chan struct{}

	mu sync.Mutex
	// limit counts the turns, free or taken.
	limit int
}

// NewTurns returns the turns for one job's hosts.
func NewTurns() *Turns {
	t := &Turns{free: make(chan struct{}, maxLogins), limit: maxLogins}
	for range maxLogins {
		t.release()
	}
	return t
}

// take waits for a turn, which ends with release or refused.
func (t *Turns) take(ctx context.Context) error {
	select {
	case <-t.free:
		if ctx.Err() == nil {
			return nil
		}
		t.release()
	case <-ctx.Done():
	}
	return ErrQueued
}

func (t *Turns) release() { t.free <- struct{}{} }

// refused ends a turn, and lowers the bound to the number of other logins under way, or to one.
func (t *Turns) refused() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		select {
		case <-t.free:
			t.limit--
		default:
			if t.limit == 1 {
				t.release()
			} else {
				t.limit--
			}
			return
		}
	}
}
