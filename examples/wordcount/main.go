// Wordcount counts words in parallel, through the DPU worker's appends and scatters.
//
//	gorun -n 4 ./examples/wordcount [PATH...]
//
// A word is a run of bytes between ASCII white space, as for
// LC_ALL=C tr -s '[:space:]' '\n'. The end of a file ends a word too.
//
// Bytes are counted as they are, whatever their encoding, and escaped when printed.
//
// A PATH is a file, a pipe, "-" for standard input, or a directory, which stands for all
// the regular files below it. A PATH may be a symbolic link; those inside a directory are
// not followed. With no PATH the input is every regular file named *.go below
// $(go env GOROOT)/src: about 90 MB and 12 million words. Regular files must have the same
// path on all hosts. It is an error if a FIFO finds no writer within 10 s, or a word exceeds 1 GiB.
//
// Rank 0 deals the input out in pieces. Every rank pushes each word that it reads to the
// word's owner, whose queue consumer counts it, and at the end scatters its histogram of
// word lengths to rank 0. Memory grows with the distinct words, not with the input.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

func main() {
	flag.Usage = func() { fmt.Fprintln(os.Stderr, "usage: gorun -n RANKS wordcount [PATH...]") }
	flag.Parse()
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		result, err := count(ctx, world, newInput(flag.Args()))
		if err != nil || world.Rank() != 0 {
			return err
		}
		_, err = fmt.Print(result)
		return err
	})
}

// count is collective. Only rank 0 gets the whole report.
func count(ctx context.Context, world *mpi.Comm, in input) (*report, error) {
	var owned table
	queue, err := osc.NewQueue(ctx, world, func(_ *osc.Queue[byte], record []byte) error {
		owned.add(record)
		return nil
	})
	if err != nil {
		return nil, err
	}

	var lengths histogram
	var record []byte
	words := splitter{found: func(word []byte, hash uint32) error {
		lengths.add(len(word))
		record = appendRecord(record[:0], word, hash)
		return queue.Push(ctx, record, owner(hash, world.Size()))
	}}
	if err := share(ctx, world, in, words.read); err != nil {
		return nil, err
	}
	// Close returns once every rank's words have been counted.
	if err := queue.Close(ctx); err != nil {
		return nil, err
	}

	result, err := mergeReports(ctx, world, owned.report())
	if err != nil {
		return nil, err
	}
	result.Lengths, err = sumLengths(ctx, world, lengths)
	return result, err
}

// share calls read for this rank's pieces of the input.
func share(ctx context.Context, world *mpi.Comm, in input, read func(piece) error) error {
	group, ctx := errgroup.WithContext(ctx)
	if world.Rank() == 0 {
		group.Go(func() error { return deal(ctx, world, in) })
	}
	group.Go(func() error { return take(ctx, world, read) })
	return group.Wait()
}

// sumLengths adds up all histograms in a window that has memory on rank 0 alone.
func sumLengths(ctx context.Context, world *mpi.Comm, mine histogram) (sum histogram, err error) {
	size := 0
	if world.Rank() == 0 {
		size = len(sum)
	}
	window, err := osc.Allocate[int64](ctx, world, size)
	if err != nil {
		return sum, err
	}
	var counts []int64
	var bins []int
	for bin, n := range mine {
		if n > 0 {
			counts, bins = append(counts, n), append(bins, bin)
		}
	}
	if err := window.Scatter(ctx, counts, 0, bins, mpi.Sum); err != nil {
		return sum, err
	}
	if err := window.Fence(ctx); err != nil {
		return sum, err
	}
	copy(sum[:], window.Local())
	return sum, window.Close(ctx)
}
