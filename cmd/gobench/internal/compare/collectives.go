package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/report"
)

func collectiveRows() (rows []row) {
	for _, layout := range []struct {
		setting setting
		kind    jobKind
	}{{shm, pairJob}, {shm8, crowdJob}, {twoByTwo, twoByTwoJob}} {
		rows = append(rows, contest(collectivesGroup, "barrier", layout.setting, layout.kind, latency))
		for _, name := range []string{"bcast", "allreduce", "allgather", "alltoall", "alltoallv", "gatherv", "scatterv"} {
			for _, size := range []int{8, 64 << 10, 4 << 20} {
				r := contest(collectivesGroup, name+":"+strconv.Itoa(size), layout.setting, layout.kind, latency)
				rows = append(rows, r.sized(name, size))
			}
		}
	}
	return rows
}

func reductionRows() (rows []row) {
	for _, name := range []string{"allreduce-slices", "allreduce-func"} {
		for _, size := range []int{64 << 10, 4 << 20} {
			bytes := ":" + strconv.Itoa(size)
			builtIn := &row{setting: shm, ours: "allreduce" + bytes}
			r := row{group: reductionsGroup, setting: shm, ours: name + bytes, baseline: builtIn, metric: latency}
			rows = append(rows, r.sized(name, size))
		}
	}
	return rows
}

// sized names a row NAME:SIZE, and lets it answer to NAME and to GROUP:SIZE too. The size has a unit, which tells the
// row from a sweep's.
func (r row) sized(name string, size int) row {
	suffix := ":" + strings.ReplaceAll(report.Bytes.Format(float64(size)), " ", "")
	r.name, r.aliases = name+suffix, []string{name, r.group + suffix}
	return r
}

// ratioSummary gives the median and the lowest of the lines' ratios, and says how many lines have none.
func ratioSummary(lines []*line) string {
	mean := func(l *line) float64 {
		ratio, _ := l.ratio()
		return ratio.Mean
	}
	rated := slices.DeleteFunc(slices.Clone(lines), func(l *line) bool {
		_, known := l.ratio()
		return !known
	})
	n := len(rated)
	if n == 0 {
		return ""
	}
	slices.SortStableFunc(rated, func(a, b *line) int { return cmp.Compare(mean(a), mean(b)) })
	median, lowest := (mean(rated[(n-1)/2])+mean(rated[n/2]))/2, rated[0]
	text := fmt.Sprintf("\nMedian ratio of %d row(s): %s. Lowest: %s, for %s on %s.",
		n, report.Times(median), lowest.ratioCell(), lowest.name, lowest.where())
	if n < len(lines) {
		text += fmt.Sprintf(" %d more row(s) have no ratio.", len(lines)-n)
	}
	return text + "\n"
}
