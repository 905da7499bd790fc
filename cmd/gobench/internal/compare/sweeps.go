package compare

import (
	"fmt"
	"math"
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

// writeSweeps gives each sweep a row if all were asked for, and otherwise a table with a row for each size.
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
	t := &report.Table{Header: []string{"Case", "Setting", "Lowest ratio (95 % interval)", "At", "Peer and way", "Plots"}}
	for _, w := range sweeps {
		var links []string
		for _, p := range w.plots {
			links = append(links, p.String())
		}
		t.Add(slices.Concat([]string{w.name, string(w.setting)}, w.lowest(), []string{strings.Join(links, ", ")})...)
	}
	return t
}

// lowest returns the cells that describe the size with the lowest ratio, or the first size at which we failed.
func (w *sweep) lowest() []string {
	cells, least := []string{report.None, report.None, report.None}, math.Inf(1)
	for _, l := range w.lines {
		size := report.Bytes.Format(float64(l.size))
		if len(l.ours.failures) > 0 {
			return []string{l.ours.failures[0].String(), size, report.None}
		}
		if ratio, known := l.ratio(); known && ratio.Mean < least {
			cells, least = []string{ratio.String(), size, l.rivalName()}, ratio.Mean
		}
	}
	return cells
}
