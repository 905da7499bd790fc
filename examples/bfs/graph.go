package main

import (
	"context"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// A source calls add for each of its edges.
type source func(add func(from, to uint64) error) error

type vertex struct {
	neighbours []uint64
	visited    bool
}

// A graph is one rank's part of the whole.
type graph struct {
	world    *mpi.Comm
	vertices map[uint64]*vertex
	// edges counts what this rank's source gave, and first is where that began.
	edges int
	first uint64
}

// owner mixes the number first, since real graphs number their vertices in patterns.
func (g *graph) owner(v uint64) int { return int(v*0x9e3779b97f4a7c15>>33) % g.world.Size() }

// load sends every edge to the owners of its ends.
func load(ctx context.Context, world *mpi.Comm, edges source, directed bool) (*graph, error) {
	g := &graph{world: world, vertices: map[uint64]*vertex{}}
	// A record is a vertex, followed by neighbours of it.
	queue, err := osc.NewQueue(ctx, world, func(_ *osc.Queue[uint64], record []uint64) error {
		v := g.vertices[record[0]]
		if v == nil {
			v = &vertex{}
			g.vertices[record[0]] = v
		}
		v.neighbours = append(v.neighbours, record[1:]...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if edges != nil {
		err = edges(func(from, to uint64) error {
			g.edges++
			if g.edges == 1 {
				g.first = from
			}
			forward, back := []uint64{from, to}, []uint64{to, from}
			if directed {
				back = back[:1]
			}
			if err := queue.Push(ctx, forward, g.owner(from)); err != nil {
				return err
			}
			return queue.Push(ctx, back, g.owner(to))
		})
		if err != nil {
			return nil, err
		}
	}
	return g, queue.Close(ctx)
}

// search returns the number of vertices at each distance from root.
func (g *graph) search(ctx context.Context, root uint64) (levels []int, err error) {
	var found []*vertex
	visit := func(id uint64) {
		if v := g.vertices[id]; v != nil && !v.visited {
			v.visited = true
			found = append(found, v)
		}
	}
	visit(root)
	queue, err := osc.NewQueue(ctx, g.world, func(_ *osc.Queue[uint64], record []uint64) error {
		visit(record[0])
		return nil
	})
	if err != nil {
		return nil, err
	}
	for {
		// The consumer is idle here: the queue is drained, and nobody pushes before the Allreduce.
		frontier := found
		found = nil
		size := []int{len(frontier)}
		if err := mpi.Allreduce(ctx, g.world, size, size, mpi.Sum); err != nil {
			return nil, err
		}
		if size[0] == 0 {
			return levels, queue.Close(ctx)
		}
		levels = append(levels, size[0])
		for _, v := range frontier {
			for i, id := range v.neighbours {
				if err := queue.Push(ctx, v.neighbours[i:i+1], g.owner(id)); err != nil {
					return nil, err
				}
			}
		}
		if err := queue.Drain(ctx); err != nil {
			return nil, err
		}
	}
}
