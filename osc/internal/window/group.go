package window

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A group is the ranks named by Post until Wait, or by Start until Complete.
type group struct {
	targets []*target
	sites   []rma.SiteAddress
	open    bool
	// busy says that a call on the group is waiting.
	busy bool
}

var errBusyGroup = errors.New("another goroutine is in such a call")

// enter checks that a call may use g. If g.open is not wantOpen, it returns complaint as the error.
func (w *Window) enter(ctx context.Context, g *group, wantOpen bool, complaint string) error {
	switch {
	case w.state != open:
		return btl.ErrClosed
	case g.busy:
		return errBusyGroup
	case g.open != wantOpen:
		return errors.New(complaint)
	}
	return progress.Err(ctx)
}

// fill makes g the distinct ranks in a list, without noRank.
func (w *Window) fill(g *group, ranks []int) error {
	if err := NeedHost(raw.Bytes(ranks), nil); err != nil {
		return err
	}
	g.targets, g.sites = g.targets[:0], g.sites[:0]
	for _, rank := range ranks {
		m, err := w.member(rank)
		if err != nil {
			return fmt.Errorf("rank %d: %w", rank, err)
		}
		if m != nil {
			g.targets = append(g.targets, w.targetOf(rank))
		}
	}
	slices.SortFunc(g.targets, func(a, b *target) int { return a.rank - b.rank })
	g.targets = slices.Compact(g.targets)
	for _, t := range g.targets {
		g.sites = append(g.sites, t.site())
	}
	return nil
}

func (w *Window) signal(g *group, kind rma.SyncKind) (err error) {
	for _, t := range g.targets {
		if kind == rma.Completed && t.failure != nil {
			err = cmp.Or(err, w.site.Signal(t.site(), rma.Incomplete))
		} else {
			err = cmp.Or(err, w.site.Signal(t.site(), kind))
		}
	}
	return err
}

func (w *Window) await(ctx context.Context, g *group, kind rma.SyncKind) error {
	g.busy = true
	defer func() { g.busy = false }()
	return w.site.Await(ctx, kind, g.sites)
}

// Post tells the origins that this rank's part is ready for them.
func (w *Window) Post(ctx context.Context, origins []int) error {
	if w == nil {
		return errNil
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	if err := w.enter(ctx, &w.exposure, false, "the previous Post has had no Wait"); err != nil {
		return err
	}
	if err := w.fill(&w.exposure, origins); err != nil {
		return err
	}
	w.exposure.open = true
	return w.signal(&w.exposure, rma.Posted)
}

// Start waits until each of the targets has called Post with this rank.
func (w *Window) Start(ctx context.Context, targets []int) error {
	if w == nil {
		return errNil
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	if err := w.enter(ctx, &w.access, false, "the previous Start has had no Complete"); err != nil {
		return err
	}
	if err := w.fill(&w.access, targets); err != nil {
		return err
	}
	err := w.await(ctx, &w.access, rma.Posted)
	w.access.open = err == nil
	return err
}

// Complete flushes, and tells the ranks given to Start.
func (w *Window) Complete(ctx context.Context) ([]Drop, error) {
	if w == nil {
		return nil, errNil
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	g := &w.access
	if err := w.enter(ctx, g, true, "there has been no Start"); err != nil {
		return nil, err
	}
	g.busy = true
	drops, err := w.flushEach(ctx, g.targets)
	g.busy = false
	ended := progress.Err(ctx)
	switch {
	case err == nil:
	case w.state == closed, errors.Is(err, ended):
		return drops, err
	case ended != nil: // the caller has to know that it must try again
		return drops, errors.Join(err, ended)
	}
	// Trying again would not help after any other error, and the targets would wait for ever.
	g.open = false
	return drops, cmp.Or(err, w.signal(g, rma.Completed))
}

// Wait waits until the ranks given to Post have completed.
func (w *Window) Wait(ctx context.Context) error {
	if w == nil {
		return errNil
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	if err := w.enter(ctx, &w.exposure, true, "there has been no Post"); err != nil {
		return err
	}
	if err := w.await(ctx, &w.exposure, rma.Completed); err != nil {
		return err
	}
	w.exposure.open = false
	return w.site.CheckComplete(w.exposure.sites)
}
