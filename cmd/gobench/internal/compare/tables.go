package compare

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
	"github.com/gorun-hpc/mpi/cmd/gobench/internal/report"
)

// write prints the whole report.
func (s *session) write(out io.Writer, lines []*line) error {
	var b strings.Builder
	s.writeHeading(&b)
	section := func(title string, table func([]*line) *report.Table, belongs func(*line) bool) {
		picked := slices.DeleteFunc(slices.Clone(lines), func(l *line) bool { return !belongs(l) })
		if len(picked) > 0 {
			fmt.Fprintf(&b, "\n### %s\n\n%s", title, table(picked))
		}
	}
	section("Against the peers", s.peerTable, func(l *line) bool { return l.theirs != nil && l.size == 0 })
	section("Where the worker runs", workerTable, func(l *line) bool { return l.group == workersGroup })
	section("wordcount on 4 ranks", wordcountTable, func(l *line) bool { return l.group == wordcountGroup })
	err := s.writeSweeps(&b, findSweeps(lines))
	s.writeNotes(&b)
	if _, err := io.WriteString(out, b.String()); err != nil {
		return err
	}
	return err
}

func (s *session) writeHeading(b *strings.Builder) {
	var host unix.Utsname
	_ = unix.Uname(&host) // fails only for a bad pointer
	fmt.Fprintf(b, "- Hardware: %s, %d CPUs, %s %s\n", processor(), runtime.NumCPU(),
		unix.ByteSliceToString(host.Sysname[:]), unix.ByteSliceToString(host.Release[:]))
	contestants := []string{us + " (" + runtime.Version() + ")"}
	for _, p := range s.peers {
		contestants = append(contestants, p.String())
	}
	fmt.Fprintf(b, "- Contestants: %s\n", strings.Join(contestants, ", "))
	fmt.Fprintf(b, "- Medians of %d round(s) of %v a case, on %s. A ratio above 1 means that we lead.\n",
		s.Rounds, s.Time, time.Now().Format(time.DateOnly))
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value) + " (" + runtime.GOARCH + ")"
		}
	}
	return runtime.GOARCH
}

// contest fills each peer's cell from its best way.
func (l *line) contest() report.Contest {
	c := report.Contest{Unit: l.metric.unit, Ours: l.ours.cell(l.metric), Target: l.target, Limit: l.limit}
	for _, entries := range l.byPeer {
		var cell report.Cell
		if best := bestEntry(entries, l.metric); best != nil {
			cell = best.cell(l.metric)
		} else if len(entries) > 0 {
			cell = entries[0].cell(l.metric)
		}
		c.Rivals = append(c.Rivals, cell)
	}
	return c
}

func (s *session) peerTable(lines []*line) *report.Table {
	t := &report.Table{Header: []string{"Case", "Setting", "Ours"}}
	for _, p := range s.peers {
		t.Header = append(t.Header, p.String())
	}
	t.Header = append(t.Header, "Ratio", "Target", "Met", "Best rounds", "Best peer's way; remarks")
	for _, l := range lines {
		c := l.contest()
		cells := []string{l.name, string(l.setting), c.Ours.Format(c.Unit)}
		for _, rival := range c.Rivals {
			cells = append(cells, rival.Format(c.Unit))
		}
		ratio, target, met := c.Verdict()
		best, _, _ := c.BestRounds().Verdict()
		t.Add(append(cells, ratio, target, met, best, l.remarks(c.BestRival()))...)
	}
	return t
}

var (
	allocsPerOp = metric{of: func(r cases.Result) float64 { return r.Allocs / r.Ops }}
	operations  = metric{of: func(r cases.Result) float64 { return r.Ops }}
)

func (l *line) remarks(bestPeer int) string {
	var remarks []string
	if bestPeer >= 0 {
		best := bestEntry(l.byPeer[bestPeer], l.metric)
		remarks = append(remarks, best.way.tuning)
		if best.spec != l.theirs[0] {
			remarks[0] += ", " + best.spec
		}
	}
	if len(l.ours.results) == 0 {
		return strings.Join(remarks, "; ")
	}
	if l.group == gupsGroup {
		remarks = append(remarks, "our workers use "+report.Share.Format(l.ours.median(workerCPU))+" of a core")
	}
	// Over few operations, the harness's own allocations would show.
	if perOp := l.ours.median(allocsPerOp); perOp >= 0.1 && l.ours.median(operations) >= 1000 {
		remarks = append(remarks, fmt.Sprintf("we allocate %.1f times an operation", perOp))
	}
	return strings.Join(remarks, "; ")
}

// format writes a figure that accompanies an entry's main one.
func (e *entry) format(m metric) string {
	return report.Cell{Figures: e.cell(m).Figures}.Format(m.unit)
}

func workerTable(lines []*line) *report.Table {
	t := &report.Table{Header: []string{"Case", "Setting", "Worker", "Rate", "Target rank's CPU", "Worker's CPU", "Ratio to local", "Target", "Met"}}
	for _, l := range lines {
		c := report.Contest{Unit: l.metric.unit, Ours: l.ours.cell(l.metric), Target: l.target}
		for _, other := range lines {
			if other != l && other.placement == workerLocal && other.setting == l.setting && other.ours.spec == l.ours.spec {
				c.Rivals = append(c.Rivals, other.ours.cell(l.metric))
			}
		}
		worker := l.ours.format(workerCPU)
		if l.placement == workerOff {
			worker = report.None
		}
		ratio, target, met := c.Verdict()
		t.Add(l.ours.spec, string(l.setting), string(l.placement), c.Ours.Format(c.Unit), l.ours.format(targetCPU), worker, ratio, target, met)
	}
	return t
}

func wordcountTable(lines []*line) *report.Table {
	t := &report.Table{Header: []string{"Case", "Words", "Time", "Against the first", "Largest process", "Against the first"}}
	first := lines[0].ours
	for _, l := range lines {
		growth := func(m metric) string {
			if l.ours == first || len(l.ours.results) == 0 || len(first.results) == 0 {
				return report.None
			}
			return report.Times(l.ours.median(m) / first.median(m))
		}
		words := report.None
		if len(l.ours.results) > 0 {
			words = fmt.Sprintf("%.0f", l.ours.median(operations))
		}
		t.Add(l.name, words, l.ours.cell(elapsed).Format(elapsed.unit), growth(elapsed), l.ours.format(resident), growth(resident))
	}
	return t
}

// writeNotes lists what was left out and every failure, even of a way that was not the peer's best.
func (s *session) writeNotes(b *strings.Builder) {
	for _, w := range s.ways {
		var order []failure
		specs := map[failure][]string{}
		for _, e := range w.entries {
			if len(e.failures) == 0 {
				continue
			}
			f := e.failures[0]
			if specs[f] == nil {
				order = append(order, f)
			}
			specs[f] = append(specs[f], e.spec)
		}
		for _, f := range order {
			s.note("%s, %s in %s: %s", w, f, strings.Join(specs[f], ", "), f.detail)
		}
	}
	if len(s.notes) > 0 {
		b.WriteString("\n### Notes\n\n- " + strings.Join(s.notes, "\n- ") + "\n")
	}
}
