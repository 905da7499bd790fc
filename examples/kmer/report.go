package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/gorun-hpc/mpi"
)

type report struct {
	Total uint64
	// Unique counts the k-mers that occur once.
	Distinct, Unique int
	// Top holds the commonest k-mers.
	Top []slot
}

// keep cuts Top down to the n commonest. Of equally common k-mers, the first in the alphabet wins.
func (r *report) keep(n int) {
	slices.SortFunc(r.Top, func(a, b slot) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Kmer, b.Kmer)) })
	r.Top = r.Top[:min(n, len(r.Top))]
}

// summarize is collective, and gives rank 0 the report on the whole table.
func summarize(ctx context.Context, world *mpi.Comm, t *table) (sum report, err error) {
	var mine report
	err = t.scan(ctx, func(s slot) {
		mine.Total += s.Count
		mine.Distinct++
		if s.Count == 1 {
			mine.Unique++
		}
		if mine.Top = append(mine.Top, s); len(mine.Top)/2 > t.top {
			mine.keep(t.top)
		}
	})
	if err != nil {
		return sum, err
	}
	mine.keep(t.top)
	all, err := mpi.GatherValue(ctx, world, mine, 0)
	for _, r := range all {
		sum = report{sum.Total + r.Total, sum.Distinct + r.Distinct, sum.Unique + r.Unique, append(sum.Top, r.Top...)}
	}
	sum.keep(t.top)
	return sum, err
}

func (r report) write(out io.Writer, k int) error {
	w := bufio.NewWriter(out)
	fmt.Fprintf(w, "k=%d kmers=%d distinct=%d unique=%d\n", k, r.Total, r.Distinct, r.Unique)
	for _, s := range r.Top {
		fmt.Fprintf(w, "%s %d\n", s.Kmer.text(k), s.Count)
	}
	return w.Flush()
}
