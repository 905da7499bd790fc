package window

import (
	"cmp"
	"context"
	"errors"

	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// A Lane is one of the logs in a part. A window has only the first. A queue has both, each of half its part, so that
// its consumer can take emitted records while pushed ones wait.
type Lane int

// The lanes, and their number.
const (
	Pushed Lane = iota
	Emitted
	Lanes
)

// layout returns the layout of a part of n elements.
func (w *Window) layout(n int) client.Layout {
	if w.queue {
		return client.Layout{Logs: int(Lanes), Size: n * w.typ.Size / int(Lanes)}
	}
	return client.Layout{Logs: 1, Size: n * w.typ.Size}
}

// stream returns a target whose stream for a lane is open. It counts the caller in t.calls, so the caller has to call
// t.leave.
func (w *Window) stream(rank int, lane Lane) (*target, error) {
	t, err := w.target(rank)
	if err != nil {
		return nil, err
	}
	if t.streams[lane] == nil {
		layout := w.layout(int(t.m.Len))
		opts := client.StreamOptions{OnIssue: t.touch, Unbounded: lane == Emitted, Resident: w.resident}
		if w.queue {
			opts.WaitForRoom = layout.Size / 2
		}
		if t.streams[lane], err = w.rank.Initiator.Open(t.peer, t.m.Worker, layout.Target(t.m.Log, int(lane)), opts); err != nil {
			return nil, err
		}
		t.shareLog(lane)
	}
	t.calls++
	return t, nil
}

// wantsMapping reports whether this rank would do the target's appends and scatters itself, but has yet to map its part.
func (t *target) wantsMapping() bool {
	if t.remote != nil || t.mappingTried {
		return false
	}
	process := t.w.rank.Process
	wanted := t.m.ByOrigin && (t.peer == process.Self || t.m.SharedTail && process.SharesHost(t.peer))
	t.mappingTried = !wanted
	return wanted
}

// mapIfWanted prepares for an append or a scatter. The first call may release the lock for a while. If the part cannot
// be mapped, as while its owner is stopped, the worker does the work.
func (w *Window) mapIfWanted(ctx context.Context, rank int) error {
	t, err := w.target(rank)
	if err != nil || !t.wantsMapping() {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, shm.ImportTimeout)
	defer cancel()
	_, _ = w.reach(bounded, rank) // the stream reports a lost rank
	t.mappingTried = t.mappingTried || !errors.Is(ctx.Err(), context.Canceled)
	_, err = w.target(rank)
	return cmp.Or(err, ctx.Err())
}

// shareLog lets a lane's stream append by itself, once both it and the mapping exist.
func (t *target) shareLog(lane Lane) {
	if s := t.streams[lane]; s != nil && t.m.SharedTail && t.remote != nil && t.remote.Mapped != nil {
		s.Share(t.w.layout(int(t.m.Len)).Mapping(t.remote.Mapped, t.remote.Base, int(lane)))
	}
}
