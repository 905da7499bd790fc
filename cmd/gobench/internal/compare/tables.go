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

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/machine"
	"github.com/gorun-hpc/mpi/cmd/gobench/internal/report"
)

// write prints the whole report.
func (s *session) write(out io.Writer, lines []*line) error {
	var b strings.Builder
	s.cores = findDistances(lines)
	s.writeHeading(&b)
	section := func(title string, table func([]*line) *report.Table, belongs func(*line) bool) []*line {
		picked := slices.DeleteFunc(slices.Clone(lines), func(l *line) bool { return !belongs(l) })
		if len(picked) > 0 {
			fmt.Fprintf(&b, "\n### %s\n\n%s", title, table(picked))
		}
		return picked
	}
	section("Against the peers", s.peerTable, func(l *line) bool {
		return (l.theirs != nil || l.group == mixedGroup) && l.size == 0 && l.group != collectivesGroup
	})
	collectives := section("Collectives", s.peerTable, func(l *line) bool { return l.group == collectivesGroup })
	b.WriteString(ratioSummary(collectives))
	section("The target rank's CPU time per operation", targetTable, func(l *line) bool { return slices.Contains(offloaded, l.name) })
	section("Where the worker runs", workerTable, func(l *line) bool { return l.group == workersGroup && l.shards == 0 })
	section("A worker on two threads", shardTable, func(l *line) bool { return l.shards > 0 })
	section("Against hand-written Alltoallv: CPU time of all ranks and workers for each item, where a lower ratio is better",
		kernelTable, func(l *line) bool { return l.group == kernelsGroup })
	section("A resident histogram in a remote worker: the target rank's CPU time for each item, where a lower ratio is better",
		residentTable, func(l *line) bool { return l.group == residentGroup })
	section("A request and its reply through a queue", requestTable, func(l *line) bool { return l.group == requestGroup })
	section("A user's reduction against the built-in sum, where a lower ratio is better",
		reductionTable, func(l *line) bool { return l.group == reductionsGroup })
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
	if s.SlowSyscalls {
		fmt.Fprintf(b, "- System calls are slowed for everybody: `getppid` takes %s.\n", report.Time.Format(machine.SyscallTime().Seconds()))
	}
	if c := s.cores; c.boundary > 0 {
		fmt.Fprintf(b, "- The cores were near in some pairs and far in others: a cache line went there and back in %s or in %s.\n",
			report.Time.Format(c.near.Seconds()), report.Time.Format(c.far.Seconds()))
	}
	fmt.Fprintf(b, "- Geometric means of interleaved pairs from %d round(s), on %s. A ratio above 1 means that we lead, unless a heading says otherwise.\n",
		s.Rounds, time.Now().Format(time.DateOnly))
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

const ratioHeader = "Ratio (95 % interval)"

func (s *session) peerTable(lines []*line) *report.Table {
	t := &report.Table{Header: []string{"Case", "Setting", "Ours", "Best peer", ratioHeader, "Peer and way", "Our allocations"}}
	for _, l := range s.splitByDistance(lines) {
		t.Add(l.name, l.where(), l.ourCell(), l.rivalCell(), l.ratioCell(), l.rivalName(), l.allocationsCell())
	}
	return t
}

func (l *line) ourCell() string { return withFailure(l.format(ourSide, l.metric), l.ours) }

func (l *line) rivalCell() string {
	if l.rival == nil {
		return report.None
	}
	return withFailure(l.format(rivalSide, l.metric), l.rival)
}

func (l *line) format(who side, m metric) string {
	if len(l.pairs) == 0 {
		return report.None
	}
	return m.unit.Format(l.figure(who, m))
}

func withFailure(figure string, e *entry) string {
	switch {
	case len(e.failures) == 0:
		return figure
	case figure == report.None:
		return e.failures[0].String()
	}
	return figure + " (also " + e.failures[0].String() + ")"
}

func (l *line) ratioCell() string {
	if ratio, known := l.ratio(); known {
		return ratio.String()
	}
	return report.None
}

func (l *line) rivalName() string {
	switch {
	case l.rival == nil:
		return report.None
	case l.baseline != nil:
		return l.rival.way.String()
	case l.rival.spec != l.theirs[0]:
		return l.rival.way.who + ", " + l.rival.way.tuning + ", " + l.rival.spec
	}
	return l.rival.way.who + ", " + l.rival.way.tuning
}

// allocationsCell gives the ranks' heap allocations for each operation, in the cases that repeat one.
func (l *line) allocationsCell() string {
	if len(l.pairs) == 0 || l.oneStep || l.group == cgGroup || l.kind == startupJob || l.kind == memoryJob {
		return report.None
	}
	return fmt.Sprintf("%.2f", l.average(ourSide, allocs))
}

func (l *line) averageCell(who side, m metric) string {
	if len(l.pairs) == 0 || who == rivalSide && l.rival == nil {
		return report.None
	}
	return m.unit.Format(l.average(who, m))
}

// workerCell gives the share of a core that one side's worker processes took, if it had any.
func (l *line) workerCell(who side) string {
	if !slices.ContainsFunc(l.pairs, func(p pair) bool { return p.results[who].Workers > 0 }) {
		return report.None
	}
	return l.averageCell(who, workerCPU)
}

func targetTable(lines []*line) *report.Table {
	t := &report.Table{Header: []string{"Case", "Setting", "Ours", "Best peer"}}
	for _, l := range lines {
		t.Add(l.name, l.where(), l.averageCell(ourSide, targetCost), l.averageCell(rivalSide, targetCost))
	}
	return t
}

func workerTable(lines []*line) *report.Table {
	t := &report.Table{Header: []string{
		"Case", "Setting", "Worker", "Rate", "Target rank's CPU", "Target's CPU per operation", "Worker's CPU", "Ratio to local (95 % interval)",
	}}
	for _, l := range lines {
		t.Add(l.ours.spec, l.where(), string(l.placement), l.ourCell(),
			l.averageCell(ourSide, targetCPU), l.averageCell(ourSide, targetCost), l.workerCell(ourSide), l.ratioCell())
	}
	return t
}

func shardTable(lines []*line) *report.Table {
	t := &report.Table{Header: []string{"Case", "Setting", "Two threads", "One thread", ratioHeader, "Worker's CPU with two", "With one"}}
	for _, l := range lines {
		t.Add(l.name, l.where(), l.ourCell(), l.rivalCell(), l.ratioCell(), l.workerCell(ourSide), l.workerCell(rivalSide))
	}
	return t
}

func kernelTable(lines []*line) *report.Table {
	return costTable(lines, "Kernel", "One-sided", "Alltoallv")
}

func reductionTable(lines []*line) *report.Table {
	return costTable(lines, "Case", "User's", "Built-in")
}

// costTable divides our figures by their baselines'. It takes the headers for the rows' names and for the two sides.
func costTable(lines []*line, name, ours, baseline string) *report.Table {
	t := &report.Table{Header: []string{name, "Setting", ours, baseline, ours + " ÷ " + baseline + " (95 % interval)", "Our allocations"}}
	for _, l := range lines {
		t.Add(l.name, l.where(), l.ourCell(), l.rivalCell(), l.costCell(), l.allocationsCell())
	}
	return t
}

// costCell is ratioCell the other way up, so that lower is better.
func (l *line) costCell() string {
	if lead, known := l.ratio(); known {
		return lead.Inverse().String()
	}
	return report.None
}

func residentTable(lines []*line) *report.Table {
	t := &report.Table{Header: []string{
		"Case", "Setting", "Resident", "Alltoallv", "Resident ÷ Alltoallv (95 % interval)", "Rate", "Rate with Alltoallv", "Worker's CPU",
	}}
	for _, l := range lines {
		t.Add(l.name, l.where(), l.ourCell(), l.rivalCell(), l.costCell(),
			l.averageCell(ourSide, rate), l.averageCell(rivalSide, rate), l.workerCell(ourSide))
	}
	return t
}

func requestTable(lines []*line) *report.Table {
	t := &report.Table{Header: []string{"Case", "Setting", "Time", "Our allocations"}}
	for _, l := range lines {
		t.Add(l.name, l.where(), l.ourCell(), l.allocationsCell())
	}
	return t
}

func wordcountTable(lines []*line) *report.Table {
	t := &report.Table{Header: []string{"Case", "Words", "Time", "Against the first", "Largest process", "Against the first"}}
	first := lines[0]
	for _, l := range lines {
		growth := func(m metric) string {
			if l == first || len(l.pairs) == 0 || len(first.pairs) == 0 {
				return report.None
			}
			return report.Times(l.figure(ourSide, m) / first.figure(ourSide, m))
		}
		words := report.None
		if len(l.pairs) > 0 {
			words = fmt.Sprintf("%.0f", l.pairs[0].results[ourSide].Ops)
		}
		t.Add(l.name, words, l.ourCell(), growth(elapsed), l.format(ourSide, resident), growth(resident))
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
