package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/osc"
)

// A member is the application on one rank.
type member struct {
	*job
	id       int
	launcher *launcher
	dead     bool

	world, part, survivors *mpi.Comm
	window                 *osc.Window[int64]
	queue                  *osc.Queue[int64]
	consumed               []int64
}

// A step is one rank's part in something that all ranks do. It fails if the result is wrong.
type step func(*member, context.Context) error

// An operation is a row of the table.
type operation struct {
	name string
	// before and after may be nil. They count only towards the connections, of this row and of later ones.
	before, run, after step
}

var operations = []operation{
	{name: "Init", run: (*member).start},
	{name: "Barrier", run: (*member).barrier},
	{name: "Bcast", run: (*member).bcast},
	{name: "Allreduce, 8 B", run: allreduce(8)},
	{name: "Allreduce, 64 KiB", run: allreduce(64 << 10)},
	{name: "Split", run: (*member).split, after: func(m *member, ctx context.Context) error { return closeAndForget(ctx, &m.part) }},
	{name: "Allocate", run: (*member).allocate},
	{name: "Fence", run: (*member).fence, after: func(m *member, ctx context.Context) error { return closeAndForget(ctx, &m.window) }},
	{name: "Drain", before: (*member).openQueue, run: (*member).drain, after: func(m *member, ctx context.Context) error { return closeAndForget(ctx, &m.queue) }},
	{name: "Shrink", run: (*member).shrink},
	{name: "Close", run: func(m *member, ctx context.Context) error { return m.world.Close(ctx) }},
}

func closeAndForget[T interface{ Close(context.Context) error }](ctx context.Context, handle *T) error {
	defer func() { *handle = *new(T) }()
	return (*handle).Close(ctx)
}

func expect[T comparable](what string, got []T, want ...T) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// expectMembers checks that c's rank i is the world's rank of(i).
func (m *member) expectMembers(c *mpi.Comm, size int, of func(i int) int) error {
	for i, peer := range (*rank.Comm)(c).Members() {
		if peer != btl.PeerID(of(i)) {
			return fmt.Errorf("rank %d of the communicator is rank %d of the world, not %d", i, peer, of(i))
		}
	}
	return expect("the size, and this rank in the world", []int{c.Size(), of(c.Rank())}, size, m.id)
}

func (m *member) start(ctx context.Context) error {
	world, err := rank.Start(ctx, m.launcher, values)
	if err != nil {
		return err
	}
	m.world = (*mpi.Comm)(world)
	return m.expectMembers(m.world, m.ranks, func(i int) int { return i })
}

func (m *member) barrier(ctx context.Context) error {
	m.inBarrier.Add(1)
	if err := m.world.Barrier(ctx); err != nil {
		return err
	}
	return expect("the ranks that have entered", []int{int(m.inBarrier.Load())}, m.ranks)
}

func (m *member) bcast(ctx context.Context) error {
	data, root := []int{m.id}, m.ranks-1
	if err := mpi.Bcast(ctx, m.world, data, root); err != nil {
		return err
	}
	return expect("the data", data, root)
}

// allreduce sums floats, because their fixed order takes more planning than integers do.
func allreduce(bytes int) step {
	return func(m *member, ctx context.Context) error {
		data := make([]float64, bytes/8)
		for i := range data {
			data[i] = float64(m.id + i)
		}
		if err := mpi.Allreduce(ctx, m.world, data, data, mpi.Sum); err != nil {
			return err
		}
		for i, sum := range data {
			if want := float64(m.ranks*(m.ranks-1)/2 + m.ranks*i); sum != want {
				return fmt.Errorf("element %d is %v, not %v", i, sum, want)
			}
		}
		return nil
	}
}

// split parts the even ranks from the odd ones, and reverses both.
func (m *member) split(ctx context.Context) (err error) {
	color := m.id % 2
	if m.part, err = m.world.Split(ctx, color, -m.id); err != nil {
		return err
	}
	size := (m.ranks + 1 - color) / 2
	return m.expectMembers(m.part, size, func(i int) int { return 2*(size-1-i) + color })
}

// neighbours returns the rank after this one and one on another host, or with direction -1 the ranks that have this one
// as those.
func (m *member) neighbours(direction int) []int64 {
	next := func(distance int) int64 { return int64((m.id + direction*distance + m.ranks) % m.ranks) }
	return []int64{next(1), next(m.ranksOn(0))}
}

// A window has room for an append from each neighbour, and then for a put.
const putsAt, windowLen = 2, 4

func (m *member) allocate(ctx context.Context) (err error) {
	if m.window, err = osc.Allocate[int64](ctx, m.world, windowLen); err != nil {
		return err
	}
	return expect("the lengths", []int{len(m.window.Local()), m.window.Len(int(m.neighbours(1)[1]))}, windowLen, windowLen)
}

func (m *member) fence(ctx context.Context) error {
	w, own := m.window, []int64{int64(m.id)}
	for i, target := range m.neighbours(1) {
		if err := errors.Join(w.Put(ctx, own, int(target), putsAt+i), w.Append(ctx, own, int(target))); err != nil {
			return err
		}
	}
	if err := w.Fence(ctx); err != nil {
		return err
	}
	return errors.Join(expect("the puts", w.Local()[putsAt:], m.neighbours(-1)...), m.expectOneFromEach(w.Appended()))
}

func (m *member) expectOneFromEach(records []int64) error {
	return expect("the records", slices.Sorted(slices.Values(records)), slices.Sorted(slices.Values(m.neighbours(-1)))...)
}

func (m *member) openQueue(ctx context.Context) (err error) {
	m.queue, err = osc.NewQueue(ctx, m.world, func(_ *osc.Queue[int64], record []int64) error {
		m.consumed = append(m.consumed, record...)
		return nil
	})
	return err
}

func (m *member) drain(ctx context.Context) error {
	for _, target := range m.neighbours(1) {
		if err := m.queue.Push(ctx, []int64{int64(m.id)}, int(target)); err != nil {
			return err
		}
	}
	if err := m.queue.Drain(ctx); err != nil {
		return err
	}
	return m.expectOneFromEach(m.consumed)
}

var errKilled = errors.New("killed")

func (m *member) die() {
	m.dead = true
	_ = m.launcher.node.Close() // first, so that it has no last words
	(*rank.Comm)(m.world).Owner().Abort(1, errKilled)
}

// shrink kills the leader of the middle host while the others enter a barrier, and has them shrink once that has failed.
func (m *member) shrink(ctx context.Context) (err error) {
	victim := m.first(m.hosts / 2)
	if m.id == victim {
		m.die()
		return nil
	}
	if err := m.world.Barrier(ctx); !errors.Is(err, mpi.ErrPeerFailed) {
		return errors.Join(errors.New("a barrier has not failed for the dead rank"), err)
	}
	if m.survivors, err = m.world.Shrink(ctx); err != nil {
		return err
	}
	return m.expectMembers(m.survivors, m.ranks-1, func(i int) int {
		if i >= victim {
			return i + 1
		}
		return i
	})
}
