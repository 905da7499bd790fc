// Package hang lays out the report of what a job's ranks are waiting for. A small job's has every rank. A large job's has
// one rank for each group of ranks that do the same, and refers to a file for the rest.
package hang

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/pml"
)

const (
	// maxFull is the size of the largest job whose ranks are all printed.
	maxFull = 64
	// These bound the groups that are kept, the groups and workers that are printed, the bytes of each, and the ranges of
	// ranks that are listed for each.
	maxGroups  = 1024
	maxPrinted = 32
	maxExample = 4 << 10
	maxRanges  = 8
)

// footer explains the numbers.
const footer = "Ranks are numbered as in the world, except where the world's number follows in brackets.\n"

// A Report takes the ranks' descriptions in any order.
type Report struct {
	// sections is by rank, and nil for a large job.
	sections []string
	workers  []string

	// groups is by the hash of the shape, and ungrouped has the ranks that found no room there.
	groups    map[uint64]*group
	ungrouped pml.RankSet
	seed      maphash.Seed
	// file gets every section of a large job, through out. fileErr says why there is none.
	file    *os.File
	out     *bufio.Writer
	fileErr error
}

// A group is the ranks whose descriptions have one shape. example is the section of the lowest.
type group struct {
	ranks   pml.RankSet
	example string
}

// NewReport begins the report of a job of so many ranks.
func NewReport(ranks int) *Report {
	if ranks <= maxFull {
		return &Report{sections: make([]string, ranks)}
	}
	r := &Report{groups: map[uint64]*group{}, seed: maphash.MakeSeed()}
	if r.file, r.fileErr = os.CreateTemp("", "gorun-hang-*.txt"); r.fileErr == nil {
		r.out = bufio.NewWriter(r.file)
	}
	return r
}

// Add takes a rank's description, once.
func (r *Report) Add(rank int, title, text string) {
	if r.sections != nil {
		r.sections[rank] = boot.Section(title, text)
		return
	}
	r.save(boot.Section(title, text))
	shape := maphash.String(r.seed, shapeOf(text))
	g := r.groups[shape]
	if g == nil && len(r.groups) == maxGroups {
		r.ungrouped.Add(rank)
		return
	}
	if g == nil {
		g = new(group)
		r.groups[shape] = g
	}
	if g.ranks.Add(rank); g.lowest() == rank {
		g.example = boot.Section(title, boot.Clip(text, maxExample))
	}
}

// AddWorker takes the description of a worker that holds the job up.
func (r *Report) AddWorker(title, text string) {
	r.workers = append(r.workers, boot.Section(title, text))
	r.save(r.workers[len(r.workers)-1])
}

func (r *Report) save(section string) {
	if r.out != nil {
		_, _ = r.out.WriteString(section) // Flush has the error
	}
}

func (g *group) lowest() int { return int(g.ranks[0].First) }

// shapeOf returns a description's different lines without their numbers, but for those of the program's lines.
func shapeOf(text string) string {
	shape, inPlace := make([]byte, 0, len(text)), false
	for _, c := range []byte(text) {
		if digit := '0' <= c && c <= '9'; !digit {
			shape, inPlace = append(shape, c), c == ':'
		} else if inPlace {
			shape = append(shape, c)
		}
	}
	lines := strings.Split(string(shape), "\n")
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "\n")
}

// End returns what is to be printed.
func (r *Report) End() string {
	if r.sections != nil {
		return strings.Join(slices.Concat(r.sections, r.workers), "") + footer
	}
	var b strings.Builder
	// The ranks that hold a job up are usually the few that differ from the rest.
	groups := slices.SortedFunc(maps.Values(r.groups), func(a, b *group) int {
		return cmp.Or(a.ranks.Len()-b.ranks.Len(), a.lowest()-b.lowest())
	})
	for i, g := range groups {
		if i >= maxPrinted-1 && i < len(groups)-1 {
			r.ungrouped.Merge(g.ranks)
			continue
		}
		b.WriteString(g.example)
		if g.ranks.Len() > 1 {
			fmt.Fprintf(&b, "  the same but for numbers, in %s\n", list(g.ranks))
		}
	}
	if len(r.ungrouped) > 0 {
		fmt.Fprintf(&b, "not shown: %s\n", list(r.ungrouped))
	}
	b.WriteString(strings.Join(r.workers[:min(len(r.workers), maxPrinted)], ""))
	if more := len(r.workers) - maxPrinted; more > 0 {
		fmt.Fprintf(&b, "workers not shown: %d\n", more)
	}
	b.WriteString(footer)
	if r.file != nil {
		r.save(footer)
		r.fileErr = errors.Join(r.out.Flush(), r.file.Close())
	}
	if r.fileErr != nil {
		fmt.Fprintf(&b, "The report of every rank could not be written: %v\n", r.fileErr)
	} else {
		fmt.Fprintf(&b, "Every rank's pid and report are in %s\n", r.file.Name())
	}
	return b.String()
}

// list is like "5 ranks: 0-3, 7".
func list(ranks pml.RankSet) string {
	var parts []string
	for _, r := range ranks[:min(len(ranks), maxRanges)] {
		if r.End == r.First+1 {
			parts = append(parts, fmt.Sprint(r.First))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", r.First, r.End-1))
		}
	}
	if len(ranks) > maxRanges {
		parts = append(parts, "...")
	}
	if ranks.Len() == 1 {
		return "rank " + parts[0]
	}
	return fmt.Sprintf("%d ranks: %s", ranks.Len(), strings.Join(parts, ", "))
}
