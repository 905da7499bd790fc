package compare

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gorun-hpc/mpi/internal/bench/report"
)

// plotSweep saves a sweep's two plots, and adds links to them to the report.
func (s *session) plotSweep(b *strings.Builder, name string, sweep []*line) error {
	if err := os.MkdirAll(s.Plots, 0o777); err != nil {
		return err
	}
	b.WriteString("\n")
	for _, view := range []struct {
		name   string
		unit   report.Unit
		figure func(size, seconds float64) float64
	}{
		{"latency", report.Time, func(_, seconds float64) float64 { return seconds }},
		{"bandwidth", report.Bandwidth, func(size, seconds float64) float64 { return size / seconds }},
	} {
		in := sweep[0].setting
		plot := report.Plot{Title: fmt.Sprintf("%s on %s: %s", name, in, view.name), Unit: view.unit, Series: s.series(sweep, view.figure)}
		path := filepath.Join(s.Plots, fmt.Sprintf("%s-%s-%s.svg", name, in, view.name))
		if err := os.WriteFile(path, []byte(plot.SVG()), 0o666); err != nil {
			return err
		}
		fmt.Fprintf(b, "![%s](%s)\n", plot.Title, strings.ReplaceAll(path, " ", "%20"))
	}
	return nil
}

func (s *session) series(sweep []*line, figure func(size, seconds float64) float64) []report.Series {
	series := []report.Series{{Name: us}}
	for _, p := range s.peers {
		series = append(series, report.Series{Name: p.String()})
	}
	for _, l := range sweep {
		c, size := l.contest(), float64(l.size)
		for i, cell := range append([]report.Cell{c.Ours}, c.Rivals...) {
			if len(cell.Figures) > 0 {
				series[i].Points = append(series[i].Points, report.Point{Size: size, Figure: figure(size, report.Median(cell.Figures))})
			}
		}
	}
	return series
}
