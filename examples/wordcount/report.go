package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gorun-hpc/mpi"
)

const (
	topSize  = 10
	barWidth = 50
	// maxShown is how many bytes of a word are printed.
	maxShown = 200
)

// A histogram counts words by length in bytes, from 1 up. The last bin takes all longer ones.
type histogram [32]int64

func (h *histogram) add(length int) { h[min(length, len(h))-1]++ }

type entry struct {
	Word  string
	Count int64
}

// commonestFirst breaks ties by byte order, so the result does not depend on the number of ranks.
func commonestFirst(a, b entry) int {
	return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Word, b.Word))
}

type report struct {
	Words, Distinct int64
	Top             []entry
	Lengths         histogram
}

// threshold is the least count with which a word may still be among the commonest.
func (r *report) threshold() int64 {
	if len(r.Top) < topSize {
		return 1
	}
	return r.Top[topSize-1].Count
}

// offer keeps e if it is among the commonest so far.
func (r *report) offer(e entry) {
	i, _ := slices.BinarySearchFunc(r.Top, e, commonestFirst)
	r.Top = slices.Insert(r.Top, i, e)
	r.Top = r.Top[:min(len(r.Top), topSize)]
}

// mergeReports gives rank 0 the sum of all reports. A word has one owner,
// so the commonest of all are among the commonest of each.
func mergeReports(ctx context.Context, world *mpi.Comm, mine *report) (*report, error) {
	all, err := mpi.GatherValue(ctx, world, *mine, 0)
	merged := &report{}
	for _, r := range all {
		merged.Words += r.Words
		merged.Distinct += r.Distinct
		for _, e := range r.Top {
			merged.offer(e)
		}
	}
	return merged, err
}

func (r *report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "words=%d distinct=%d\n", r.Words, r.Distinct)
	if r.Words == 0 {
		return b.String()
	}
	b.WriteString("\ncommonest words\n")
	for _, e := range r.Top {
		fmt.Fprintf(&b, "%10d %s\n", e.Count, printable(e.Word))
	}
	b.WriteString("\nwords by length in bytes\n")
	bins, tallest := r.Lengths[:], slices.Max(r.Lengths[:])
	for bins[len(bins)-1] == 0 {
		bins = bins[:len(bins)-1]
	}
	for i, n := range bins {
		label := strconv.Itoa(i + 1)
		if i == len(r.Lengths)-1 {
			label += "+"
		}
		bar := strings.Repeat("#", int((n*barWidth+tallest-1)/tallest))
		fmt.Fprintln(&b, strings.TrimRight(fmt.Sprintf("%4s %10d %s", label, n, bar), " "))
	}
	return b.String()
}

// printable makes a word safe for a terminal. A remark follows a space, so it cannot pass for part of the word.
func printable(word string) string {
	remark := ""
	if len(word) > maxShown {
		cut := maxShown
		for cut > maxShown-utf8.UTFMax && !utf8.RuneStart(word[cut]) {
			cut--
		}
		word, remark = word[:cut], fmt.Sprintf(" ... (%d bytes)", len(word))
	}
	if !utf8.ValidString(word) || strings.ContainsFunc(word, func(r rune) bool { return !strconv.IsPrint(r) }) {
		word = strconv.Quote(word) + " (escaped)"
	}
	return word + remark
}
