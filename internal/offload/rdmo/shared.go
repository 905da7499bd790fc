package rdmo

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// sharing is the state of a log whose tail the origins on this host advance too.
type sharing struct {
	// shared is nil unless they may.
	shared *wire.SharedTail
	// locked says that the worker holds the lock, which it does while it executes a request or the log is busy.
	locked bool
}

// openTail executes a TailOpen, and reports whether the tail is shared.
func (p *plugin) openTail(c *client, cmd *wire.Command) (shared bool, err error) {
	l, at, err := p.log(c, cmd.Tail, latest)
	if err != nil {
		return false, err
	}
	if _, err := at.data.Offset(cmd.Target, 0); err != nil {
		return false, err
	}
	if !l.unused() || cmd.Target == 0 {
		return false, fmt.Errorf("%w: the tail is in use", wire.ErrBusy)
	}
	offset, err := at.pointer.Offset(l.address, wire.SharedTailSize)
	if err != nil {
		return false, err
	}
	l.bind(at)
	l.limit = cmd.Target
	if cmd.Share && at.pointer.Mapped != nil && at.data.Mapped != nil {
		l.shared = wire.SharedTailAt(at.pointer.Mapped[offset:])
	}
	return l.shared != nil, nil
}

// lock reports whether the worker may move the tail. If not, the log's changed is called later.
func (l *log) lock() bool {
	for l.shared != nil && !l.locked {
		var holder btl.PeerID
		if holder, l.locked = l.shared.Claim(l.p.Process.Self); l.locked {
			break
		}
		if !l.died(holder) {
			l.p.contended[l] = struct{}{}
			return false
		}
		l.shared.Release()
	}
	return true
}

// died reports whether the lock's holder is known to be dead. The worker hears of a death only from a peer that it is
// connected to, so it connects. For a holder whose introduction has not arrived, it takes the client's word.
func (l *log) died(holder btl.PeerID) bool {
	process := l.p.Process
	process.Peer(holder)
	return process.Failed(holder) || l.data.client.expelled[holder] && process.AddressOf(holder) == nil
}

func (l *log) unlock() {
	if l.locked {
		l.locked = false
		l.shared.Release()
	}
}

// tailMoved handles an origin's news that it has passed the watched address, or released a lock that is wanted.
func (p *plugin) tailMoved(req *wire.Request) {
	if c := p.clients[req.Client]; c != nil && c.logs[req.Tail.Address] != nil {
		c.logs[req.Tail.Address].retry()
	}
}

func (p *plugin) retryContended() {
	for _, l := range slices.Collect(maps.Keys(p.contended)) {
		l.retry()
	}
}

func (l *log) retry() {
	if _, contended := l.p.contended[l]; contended {
		delete(l.p.contended, l)
		l.changed()
	} else {
		l.checkWatcher()
	}
}
