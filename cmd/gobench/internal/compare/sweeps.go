package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/report"
)

// A sweep is one case's lines in one setting, from the smallest size up.
type sweep struct {
	name    string
	setting setting
	lines   []*line
	// plots has the files that have been saved.
	plots []plotFile
}

func findSweeps(lines []*line) (sweeps []*sweep) {
	var last *sweep
	for _, l := range lines {
		name, isSweep := strings.CutPrefix(l.group, sweepPrefix)
		if !isSweep {
			continue
		}
		if last == nil || last.name != name || last.setting != l.setting {
			last = &sweep{name: name, setting: l.setting}
			sweeps = append(sweeps, last)
		}
		last.lines = append(last.lines, l)
	}
	return sweeps
}

// writeSweeps gives each sweep a row if all were asked for, and otherwise a table.
// The tables come out even if the plots cannot be saved.
func (s *session) writeSweeps(b *strings.Builder, sweeps []*sweep) (err error) {
	for _, w := range sweeps {
		if len(w.lines) > 1 && err == nil {
			err = s.plot(w)
		}
	}
	if len(sweeps) > 0 && (slices.Contains(s.Cases, allSweeps) || slices.Contains(s.Cases, allGroups)) {
		fmt.Fprintf(b, "\n### Every size from 1 B to 16 MiB\n\n%s", sweepTable(sweeps))
		return err
	}
	for _, w := range sweeps {
		fmt.Fprintf(b, "\n### %s by size, on %s\n\n%s", w.name, w.setting, s.peerTable(w.lines))
		for _, p := range w.plots {
			fmt.Fprintf(b, "\n!%s\n", p)
		}
	}
	return err
}

func sweepTable(sweeps []*sweep) *report.Table {
	t := &report.Table{Header: []string{"Case", "Setting", "Median ratio", "Worst ratio", "Target", "Met", "Sizes below it (ratio of medians, of best rounds)", "Plots"}}
	for _, w := range sweeps {
		var links []string
		for _, p := range w.plots {
			links = append(links, p.String())
		}
		t.Add(slices.Concat([]string{w.name, string(w.setting)}, w.summary(), []string{strings.Join(links, ", ")})...)
	}
	return t
}

// summary returns the cells from the median ratio to the sizes below the target, which include those that failed.
func (w *sweep) summary() []string {
	median, worst, met := report.None, report.None, report.None
	var ratios []float64
	var missed []string
	for _, l := range w.lines {
		c, size := l.contest(), report.Bytes.Format(float64(l.size))
		ratio, known := c.Ratio()
		if known {
			if len(ratios) == 0 || ratio < slices.Min(ratios) {
				worst = report.Times(ratio) + " at " + size
			}
			ratios = append(ratios, ratio)
		}
		if c.Ours.Failure != "" || known && ratio < c.Target {
			// A size that also misses the target in the best rounds is really slow. Any other miss is the machine's
			// noise.
			best, _ := c.BestRounds().Ratio()
			missed = append(missed, fmt.Sprintf("%s (%s)", size, cmp.Or(c.Ours.Failure, report.Times(ratio)+", "+report.Times(best))))
		}
	}
	if len(ratios) > 0 {
		median = report.Times(report.Median(ratios))
	}
	if len(ratios)+len(missed) > 0 {
		met = report.YesOrNo(len(missed) == 0)
	}
	return []string{median, worst, report.Times(w.lines[0].target), met, cmp.Or(strings.Join(missed, ", "), report.None)}
}
