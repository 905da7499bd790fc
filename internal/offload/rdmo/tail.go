package rdmo

import "github.com/gorun-hpc/mpi/internal/offload/wire"

// tailCommands holds the client's TailWatch and TailRewind commands that wait on a log.
type tailCommands struct {
	// watcher, if not nil, is answered when the tail reaches watched.
	watcher func(error)
	watched uint64
	// rewinding, if not nil, holds new appends back until it has been executed.
	rewinding *wire.Command
	rewound   func(error)
}

func (l *log) watch(address uint64, done func(error)) {
	l.answerWatcher(nil)
	l.watcher, l.watched = done, address
	l.refresh()
	l.checkWatcher()
}

func (l *log) checkWatcher() {
	if l.watcher == nil {
		return
	}
	reached := l.cached && l.published >= l.watched
	if l.shared != nil {
		l.shared.Watch(l.watched)
		reached = l.shared.Tail.Load() >= l.watched
	}
	if reached || l.loadErr != nil {
		l.answerWatcher(l.loadErr)
	}
}

func (l *log) answerWatcher(err error) {
	if done := l.watcher; done != nil {
		l.watcher = nil
		if l.shared != nil {
			l.shared.Watch(0)
		}
		done(err)
	}
}

// rewind moves the tail once the appends under way have landed, and calls done when the client can see that.
// It has to wait, because a client sees a new tail before the worker hears that it has been published.
func (l *log) rewind(cmd wire.Command, data *region, done func(error)) error {
	if _, err := data.Offset(cmd.Target, 0); err != nil {
		return err
	}
	if l.rewinding != nil {
		return wire.ErrBusy
	}
	l.rewinding, l.rewound = &cmd, done
	l.tryRewind()
	return nil
}

func (l *log) tryRewind() {
	cmd := l.rewinding
	if cmd == nil || !l.idle() || !l.lock() {
		return
	}
	if cmd.OnlyFrom && !l.refresh() && l.loadErr == nil {
		return
	}
	switch {
	case l.loadErr != nil:
		l.answerRewind(l.loadErr)
	case cmd.OnlyFrom && l.next != cmd.From:
		l.unlock()
		l.answerRewind(wire.ErrBusy)
	default:
		l.overwrite(cmd.Target)
	}
}

func (l *log) answerRewind(err error) {
	if done := l.rewound; done != nil {
		l.rewinding, l.rewound = nil, nil
		done(err)
	}
}
