// Kmer counts the k-mers of DNA or RNA sequences, in a hash table that lives in the DPU workers.
//
//	gorun -n 4 ./examples/kmer [-k K] [-canonical] [-top N] [-distinct N] [-check] FILE...
//
// A FILE is FASTA or FASTQ, gzipped or not, or "-" for standard input. Case does not matter, and U counts as T.
// No k-mer spans two records, an N, another ambiguity code or an alignment's gap.
// The output has the numbers of all k-mers, of distinct ones and of those that occur once, and then the commonest.
//
// Rank 0 reads the files, since gzip and pipes cannot be read in parts, and deals the bases out in chunks. Every rank
// finds the k-mers of its chunks, and sends each to the procedure insert, which runs where that k-mer's slot is.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/examples/internal/textfile"
)

const (
	chunkSize   = 1 << 16
	maxDistinct = 1 << 48
)

type options struct {
	k, top, distinct int
	canonical, check bool
}

func main() {
	var o options
	flag.IntVar(&o.k, "k", 21, "the `length` of a k-mer, from 1 to 32")
	flag.BoolVar(&o.canonical, "canonical", false, "count a k-mer and its reverse complement as one, under the first in the alphabet")
	flag.IntVar(&o.top, "top", 10, "print the `N` commonest k-mers")
	flag.IntVar(&o.distinct, "distinct", 10_000_000, "make room for `N` distinct k-mers, at 24 bytes each")
	flag.BoolVar(&o.check, "check", false, "also count serially on rank 0, and compare every count")
	flag.Parse()
	// The workers run this program too, as far as here, and perhaps on a card that lacks the files.
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		switch {
		case flag.NArg() == 0:
			return errors.New("usage: kmer [flags] FILE...: name a FASTA or FASTQ file, or - for standard input")
		case o.k < 1 || o.k > maxK:
			return fmt.Errorf("-k %d is not from 1 to %d", o.k, maxK)
		case o.distinct < 1 || o.distinct > maxDistinct:
			return fmt.Errorf("-distinct %d is not from 1 to %d", o.distinct, maxDistinct)
		case o.top < 0:
			return fmt.Errorf("-top %d is negative", o.top)
		}
		r, err := count(ctx, world, flag.Args(), o)
		if err != nil || world.Rank() != 0 {
			return err
		}
		if o.check {
			fmt.Fprintln(os.Stderr, "the serial count agrees")
		}
		return r.write(os.Stdout, o.k)
	})
}

// count is collective. Only rank 0 gets the report.
func count(ctx context.Context, world *mpi.Comm, paths []string, o options) (r report, err error) {
	t, err := newTable(ctx, world, o)
	if err != nil {
		return r, err
	}
	serial := map[kmer]uint64{}
	group, groupCtx := errgroup.WithContext(ctx)
	if world.Rank() == 0 {
		group.Go(func() error { return deal(groupCtx, world, paths, o, serial) })
	}
	group.Go(func() error { return take(groupCtx, world, t) })
	if err := group.Wait(); err != nil {
		return r, err
	}
	// After the fence, every rank's k-mers have been inserted.
	if err := t.window.Fence(ctx); err != nil {
		return r, err
	}
	if err := t.checkRoom(ctx); err != nil {
		return r, err
	}
	r, err = summarize(ctx, world, t)
	switch {
	case err != nil:
	case r.Distinct > o.distinct: // they fitted in the margins, but would not with every number of ranks
		err = o.errFull()
	case o.check && world.Rank() == 0:
		err = t.compare(ctx, serial, r.Distinct)
	}
	if err != nil {
		return r, err
	}
	return r, t.window.Close(ctx)
}

// deal sends chunks to the ranks in turn, and then an empty one to each. With -check it also counts them in serial.
func deal(ctx context.Context, world *mpi.Comm, paths []string, o options, serial map[kmer]uint64) error {
	next := 0
	err := readChunks(paths, o.k, func(chunk []byte) error {
		if o.check {
			for m := range o.kmers(chunk) {
				serial[m]++
			}
		}
		next = (next + 1) % world.Size()
		return mpi.Ssend(ctx, world, chunk, next, 0)
	})
	for rank := 0; rank < world.Size() && err == nil; rank++ {
		err = mpi.Send[byte](ctx, world, nil, rank, 0)
	}
	return err
}

// take adds the chunks that deal sends to this rank.
func take(ctx context.Context, world *mpi.Comm, t *table) error {
	buf := make([]byte, chunkSize)
	for {
		status, err := mpi.Recv(ctx, world, buf, 0, 0)
		if err != nil || status.Count == 0 {
			return err
		}
		if err := t.add(ctx, buf[:status.Count]); err != nil {
			return err
		}
	}
}

// readChunks cuts the files' codes into chunks that overlap by k-1, so that each k-mer is in exactly one.
func readChunks(paths []string, k int, send func(chunk []byte) error) error {
	// A misspelt path should fail before the work, not after it.
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil && path != "-" {
			return err
		}
	}
	var held []byte
	collect := func(piece []byte) error {
		for held = append(held, piece...); len(held) >= chunkSize; held = slices.Delete(held, 0, chunkSize-(k-1)) {
			if err := send(held[:chunkSize]); err != nil {
				return err
			}
		}
		return nil
	}
	for _, path := range paths {
		if err := textfile.Read(path, func(text io.Reader) error { return parse(text, collect) }); err != nil {
			return err
		}
	}
	return send(append(held, gap)) // an empty chunk would mean the end
}
