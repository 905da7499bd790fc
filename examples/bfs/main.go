// Bfs searches a graph breadth first, and prints how many vertices lie at each distance from the root.
//
//	gorun -n 4 ./examples/bfs [-root V] [-directed] [FILE]
//
// FILE is an edge list as SNAP publishes them, a table, or a square Matrix Market matrix; gzipped or not, or "-" for standard input.
// Each line has two vertices, which are any unsigned 64-bit numbers, set apart by tabs, spaces,
// a comma or a semicolon. Further columns are ignored, as are blank lines and comments after # or %.
// The vertices come first, unless a header names other columns source and target, or from and to.
// With no FILE the graph is a generated Kronecker graph.
//
// Each vertex has an owner, which keeps its neighbours. Edges and visits reach it through a queue.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"

	"github.com/gorun-hpc/mpi"
)

func main() {
	var o options
	flag.BoolVar(&o.directed, "directed", false, "follow edges only from source to target")
	flag.Func("root", "the `vertex` to start from (default: the first in the input)", func(text string) error {
		root, err := strconv.ParseUint(text, 10, 64)
		o.root = &root
		return err
	})
	scale := flag.Uint("scale", 16, "with no file, generate 16 * 2^`N` edges between 2^N vertices")
	flag.Parse()
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		var edges source
		switch {
		case flag.NArg() > 1:
			return errors.New("usage: bfs [flags] [FILE]")
		case *scale > 40:
			return fmt.Errorf("-scale %d is more than 40", *scale)
		case flag.NArg() == 0:
			edges = kronecker(int(*scale), world.Rank(), world.Size())
		case world.Rank() == 0: // gzip and pipes cannot be read in parts
			edges = file(flag.Arg(0), o.directed)
		}
		r, err := run(ctx, world, edges, o)
		if err == nil && world.Rank() == 0 {
			r.print()
		}
		return err
	})
}

type options struct {
	root     *uint64
	directed bool
}

type result struct {
	vertices, edges int
	root            uint64
	// levels counts the vertices at each distance.
	levels []int
}

func (r result) print() {
	reached := 0
	for _, n := range r.levels {
		reached += n
	}
	fmt.Printf("vertices=%d edges=%d root=%d reached=%d depth=%d\n", r.vertices, r.edges, r.root, reached, len(r.levels)-1)
	for distance, n := range r.levels {
		fmt.Printf("level %d: %d\n", distance, n)
	}
}

// run is collective. edges is this rank's part of the graph, and may be nil.
func run(ctx context.Context, world *mpi.Comm, edges source, o options) (r result, err error) {
	g, err := load(ctx, world, edges, o.directed)
	if err != nil {
		return r, err
	}
	root := []uint64{g.first}
	if o.root != nil {
		root[0] = *o.root
	}
	if err := mpi.Bcast(ctx, world, root, 0); err != nil {
		return r, err
	}
	totals := []int{len(g.vertices), g.edges}
	if err := mpi.Allreduce(ctx, world, totals, totals, mpi.Sum); err != nil {
		return r, err
	}
	r = result{vertices: totals[0], edges: totals[1], root: root[0]}
	r.levels, err = g.search(ctx, r.root)
	if err != nil || len(r.levels) > 0 || world.Rank() != 0 {
		return r, err
	}
	if r.edges == 0 {
		return r, errors.New("the input has no edges")
	}
	return r, fmt.Errorf("the root, vertex %d, is not in the graph", r.root)
}
