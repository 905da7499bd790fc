package sm

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

var _ optional.Prefetcher = (*module)(nil)

// An owner is a neighbour whose memory this module has tried to reach by single copy.
type owner struct {
	process
	// A goroutine fetches the neighbour's table, since the neighbour may be slow to answer. It closes joined once it has
	// set the fields below, and giveUp hurries it.
	joined chan struct{}
	giveUp context.CancelFunc
	// table is the neighbour's, and slot is this module's in it.
	table table
	slot  hazardSlot
	// denied is why single copy does not work, or nil.
	denied error
}

// ownerOf returns a neighbour, and on first use begins to find out whether single copy works. handle names its table.
func (m *module) ownerOf(peer btl.Peer, handle []byte) (*owner, error) {
	if o := m.memory.owners[peer.ID]; o != nil {
		return o, nil
	}
	a, err := m.neighbour(peer)
	if err != nil {
		return nil, err
	}
	if m.memory.owners == nil {
		return nil, btl.ErrClosed
	}
	ctx, cancel := context.WithCancel(m.ctx)
	o := &owner{process: a.Process, joined: make(chan struct{}), giveUp: cancel}
	m.memory.owners[peer.ID] = o
	if m.memory.noSingleCopy || !o.reachable() {
		o.denied = errNoSingleCopy
		close(o.joined)
		return o, nil
	}
	handle = slices.Clone(handle)
	m.watchers.Go(func() {
		defer close(o.joined)
		if err := o.join(ctx, handle); err != nil {
			o.denied = fmt.Errorf("%w: %w", errNoSingleCopy, err)
		}
	})
	return o, nil
}

func (o *owner) join(ctx context.Context, handle []byte) error {
	release, err := shm.Hold(ctx, handle)
	if err != nil {
		return err
	}
	defer release()
	o.table, err = shm.Import(handle, tableSize)
	if err != nil {
		return err
	}
	o.slot, err = o.table.takeSlot()
	return err
}

func (o *owner) hasJoined() bool {
	select {
	case <-o.joined:
		return true
	default:
		return false
	}
}

// usable returns why single copy does not work now, if it does not.
func (o *owner) usable() error {
	if o.hasJoined() {
		return o.denied
	}
	select {
	case <-o.joined:
		return o.denied
	case <-time.After(shm.ImportTimeout):
		return errNoSingleCopy
	}
}

func (o *owner) close() {
	o.giveUp()
	<-o.joined
	if o.table != nil {
		shm.Unmap(o.table)
	}
}

// Prefetch implements optional.Prefetcher.
func (m *module) Prefetch(peer btl.Peer, key []byte) optional.Fetch {
	if len(key) < keyFixed {
		return nil
	}
	if len(key) > keyFixed {
		if _, err := m.neighbour(peer); err != nil {
			return nil
		}
		return func(ctx context.Context) func() {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(m.ctx, cancel)()
			if release, err := shm.Hold(ctx, key[keyFixed:]); err == nil {
				return release
			}
			return func() {}
		}
	}
	if o, err := m.ownerOf(peer, key[keyWords:]); err == nil && !o.hasJoined() {
		return o.await
	}
	return nil
}

func (o *owner) await(ctx context.Context) func() {
	select {
	case <-o.joined:
	case <-ctx.Done():
	}
	return func() {}
}
