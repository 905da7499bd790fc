package compare

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/report"
)

// A plotFile is one view of a sweep.
type plotFile struct{ view, path string }

// String returns a Markdown link.
func (p plotFile) String() string {
	return fmt.Sprintf("[%s](%s)", p.view, strings.ReplaceAll(p.path, " ", "%20"))
}

// plot saves a sweep's two plots.
func (s *session) plot(w *sweep) error {
	if err := os.MkdirAll(s.Plots, 0o777); err != nil {
		return err
	}
	for _, view := range []struct {
		name   string
		unit   report.Unit
		linear bool
		figure func(size, seconds float64) float64
	}{
		{"latency", report.Time, false, func(_, seconds float64) float64 { return seconds }},
		{"bandwidth", report.Bandwidth, true, func(size, seconds float64) float64 { return size / seconds }},
	} {
		title := fmt.Sprintf("%s on %s: %s", w.name, w.setting, view.name)
		plot := report.Plot{Title: title, Unit: view.unit, Linear: view.linear, Series: series(w.lines, view.figure)}
		path := filepath.Join(s.Plots, fmt.Sprintf("%s-%s-%s.svg", w.name, w.setting, view.name))
		if err := plot.Save(path); err != nil {
			return err
		}
		w.plots = append(w.plots, plotFile{view.name, path})
	}
	return nil
}

// series returns our line, and that of the best peer at each size.
func series(lines []*line, figure func(size, seconds float64) float64) []report.Series {
	ours, best := report.Series{Name: us}, report.Series{Name: "best peer"}
	for _, l := range lines {
		if len(l.pairs) == 0 {
			continue
		}
		point := func(who side) report.Point {
			return report.Point{Size: float64(l.size), Figure: figure(float64(l.size), l.figure(who, latency))}
		}
		ours.Points = append(ours.Points, point(ourSide))
		if l.rival != nil {
			best.Points = append(best.Points, point(rivalSide))
		}
	}
	return []report.Series{ours, best}
}
