package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A Target is all that an initiator needs, beside the worker's id, in order to reach a log.
type Target struct {
	Client uint64
	Tail   wire.Tail
}

// A Log is a region of this rank, or a range in one, into which its worker appends and scatters.
type Log struct {
	Target
	// Shared says that origins may append through a Mapping.
	Shared bool
	// shared is the tail if that lies in the log's own region. Otherwise slot is a place in a segment of tails.
	shared *wire.SharedTail
	logs   *Logs
	slot   tailSlot
	// tail is nil once the log has been detached.
	tail *atomic.Uint64
	base uint64
	// size is that of a log from Within.
	size int

	// watches counts the TailWatch commands sent. watching is the length that the latest waits for, or zero once it has
	// been answered.
	watches, watching int
	moved             progress.Signal
	err               error
	// rewinds counts the rewinds that the worker has not answered. It executes one even if the call was cancelled.
	rewinds progress.Counter
}

// Open hands a region to the worker, as one empty log.
func (ls *Logs) Open(ctx context.Context, region *bml.Region) ([]*Log, error) {
	if err := ls.admit(ctx); err != nil {
		return nil, err
	}
	slot, err := ls.takeSlot(ctx)
	if err != nil {
		return nil, err
	}
	slot.word.Store(region.Base())
	key, err := ls.client.Register(ctx, region)
	if err != nil {
		ls.free = append(ls.free, slot)
		return nil, err
	}
	target := Target{ls.client.ID, wire.Tail{Address: slot.address, PointerKey: slot.key, DataKey: key}}
	return []*Log{{Target: target, logs: ls, slot: slot, tail: slot.word, base: region.Base()}}, nil
}

// Within returns the empty logs of a region that holds its own tails, for OpenWithin. They have to be detached before
// the memory goes, which may be while OpenWithin waits.
func (ls *Logs) Within(region *bml.Region, y Layout) (logs []*Log) {
	first := Target{ls.client.ID, wire.Tail{Address: region.Base() + uint64(y.tail(0))}}
	for i := range y.Logs {
		m := y.Mapping(region.Memory.Bytes, region.Base(), i)
		m.Tail.Tail.Store(m.Base)
		logs = append(logs, &Log{Target: y.Target(first, i), logs: ls, shared: m.Tail, tail: &m.Tail.Tail, base: m.Base, size: y.Size})
	}
	return logs
}

// OpenWithin is Open for the logs from Within. With share set, it asks the worker to let origins append. It reports
// whether the worker has the region, in which case the first log has to be closed even after an error.
func (ls *Logs) OpenWithin(ctx context.Context, region *bml.Region, logs []*Log, share bool) (registered bool, err error) {
	if err := ls.admit(ctx); err != nil {
		return false, err
	}
	key, err := ls.client.Register(ctx, region)
	if err != nil {
		return false, err
	}
	ls.sharing = ls.sharing || share
	for _, l := range logs {
		l.Tail.PointerKey, l.Tail.DataKey = key, key
		id, err := ls.client.Do(ctx, wire.Command{Type: wire.TailOpen, Tail: l.Tail, Target: l.base + uint64(l.size), Share: share}, nil)
		if err != nil {
			return true, err
		}
		l.Shared = id == 1
	}
	return true, nil
}

// Len returns the number of bytes appended, all of them in whole records. It is 0 once the log is closed.
func (l *Log) Len() int {
	if l.tail == nil {
		return 0
	}
	tail := l.tail.Load()
	raw.RaceSync()
	return int(max(tail, l.base) - l.base)
}

// Wait sleeps until Len is at least n, or Interrupt is called.
func (l *Log) Wait(ctx context.Context, n int) error {
	for l.Len() < n {
		if l.err != nil {
			return l.err
		}
		if l.watching == 0 || l.watching > n {
			l.watch(n)
		} else if err := l.logs.process.Engine.Wait(ctx, &l.moved, l); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) watch(n int) {
	l.watches++
	number := l.watches
	l.watching = n
	l.logs.client.Start(wire.Command{Type: wire.TailWatch, Tail: l.Tail, Target: l.base + uint64(n)}, func(_ wire.Notification, err error) {
		if number == l.watches {
			l.watching = 0
		}
		if err != nil {
			l.Interrupt(err)
		}
		l.moved.Broadcast()
	})
}

// Notify calls done once Len is at least n, or the log or its worker has gone. The worker keeps one watch for each log,
// so a later Notify or Wait ends it early.
func (l *Log) Notify(n int, done func(error)) {
	cmd := wire.Command{Type: wire.TailWatch, Tail: l.Tail, Target: l.base + uint64(n)}
	l.logs.client.Start(cmd, func(_ wire.Notification, err error) { done(err) })
}

// Interrupt makes every Wait that would sleep, now or later, return err.
func (l *Log) Interrupt(err error) {
	if l.err == nil {
		l.err = err
		l.moved.Broadcast()
	}
}

func (l *Log) String() string {
	return fmt.Sprintf("%d bytes of appends, of which %d have come", l.watching, l.Len())
}

// Rewind empties the log. No append may be under way.
func (l *Log) Rewind(ctx context.Context) error {
	if err := cmp.Or(progress.Err(ctx), l.AwaitRewinds(ctx)); err != nil {
		return err
	}
	var result error
	l.rewinds.Add(1)
	l.logs.client.Start(wire.Command{Type: wire.TailRewind, Tail: l.Tail, Target: l.base}, func(_ wire.Notification, err error) {
		result = err
		l.rewinds.Add(-1)
	})
	err := l.AwaitRewinds(ctx)
	return cmp.Or(err, result)
}

// AwaitRewinds waits until the worker has answered every Rewind. Until then, one could still erase later appends.
func (l *Log) AwaitRewinds(ctx context.Context) error {
	return l.logs.client.port.await(ctx, &l.rewinds)
}

// RewindFrom empties the log if it holds exactly n bytes and no more are under way, and reports whether it did.
func (l *Log) RewindFrom(ctx context.Context, n int) (bool, error) {
	cmd := wire.Command{Type: wire.TailRewind, Tail: l.Tail, Target: l.base, OnlyFrom: true, From: l.base + uint64(n)}
	_, err := l.logs.client.Do(ctx, cmd, nil)
	if errors.Is(err, wire.ErrBusy) {
		return false, nil
	}
	return err == nil, err
}

// Detach ends this rank's use of the tail, and turns origins away from it. Repeats do nothing.
func (l *Log) Detach() {
	l.Interrupt(btl.ErrClosed)
	if l.shared != nil {
		l.shared.Close()
	}
	l.tail, l.shared = nil, nil
}

// Close takes the region, whose logs have been detached, back from the worker. It calls done once the worker has let go
// of it, or is lost. inUse says that a lost initiator may still write to the region.
func (l *Log) Close(done func(inUse bool)) {
	l.logs.client.Start(wire.Command{Type: wire.RegionDeregister, ID: l.Tail.DataKey}, func(_ wire.Notification, err error) {
		if err == nil && l.slot.word != nil {
			l.logs.free = append(l.logs.free, l.slot)
		}
		done(errors.Is(err, btl.ErrMemoryInUse))
	})
}
