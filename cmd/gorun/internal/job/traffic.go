package job

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/gorun-hpc/mpi/internal/trace"
)

const (
	// Up to maxSide ranks have a row each. More are shown in at most blockSide blocks, and by their busiest pairs.
	maxSide      = 16
	blockSide    = 8
	busiestPairs = 5
)

// A matrix adds up one kind of traffic between ranks. Its size does not grow with the job's.
type matrix struct {
	cells   [maxSide][maxSide]trace.Count
	pairs   int
	busiest []pair
}

type pair struct {
	from, to int
	trace.Count
}

// A traffic has a matrix for each kind.
type traffic struct {
	ranks    int
	matrices [trace.TrafficKinds]matrix
}

// block returns how many ranks share a row or column.
func (t *traffic) block() int {
	if t.ranks <= maxSide {
		return 1
	}
	return (t.ranks + blockSide - 1) / blockSide
}

func (t *traffic) add(from int, flows []trace.Flow) {
	for _, f := range flows {
		if f.To >= t.ranks {
			continue // a worker
		}
		m := &t.matrices[f.Kind]
		m.cells[from/t.block()][f.To/t.block()].Add(int(f.Ops), int(f.Bytes))
		m.pairs++
		m.busiest = append(m.busiest, pair{from, f.To, f.Count})
		slices.SortFunc(m.busiest, func(a, b pair) int {
			return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.Ops, a.Ops), a.from-b.from, a.to-b.to)
		})
		m.busiest = m.busiest[:min(len(m.busiest), busiestPairs)]
	}
}

func (t *traffic) print(out io.Writer) {
	var labels []string
	for first := 0; first < t.ranks; first += t.block() {
		label := strconv.Itoa(first)
		if last := min(first+t.block(), t.ranks) - 1; last > first {
			label += "-" + strconv.Itoa(last)
		}
		labels = append(labels, label)
	}
	for kind := range trace.TrafficKinds {
		m := &t.matrices[kind]
		if m.pairs == 0 {
			continue
		}
		fmt.Fprintf(out, "gorun: %v from rank to rank (operations/bytes)\n", kind)
		m.printCells(out, labels)
		if t.block() > 1 {
			fmt.Fprintf(out, "  %d of %d pairs have any; the busiest:\n", m.pairs, t.ranks*t.ranks)
			for _, p := range m.busiest {
				fmt.Fprintf(out, "    %d to %d: %s\n", p.from, p.to, cell(p.Count))
			}
		}
	}
}

func (m *matrix) printCells(out io.Writer, labels []string) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(w, "from\\to\t")
	for _, label := range labels {
		fmt.Fprint(w, label, "\t")
	}
	for from, label := range labels {
		fmt.Fprint(w, "\n", label, "\t")
		for to := range labels {
			fmt.Fprint(w, cell(m.cells[from][to]), "\t")
		}
	}
	fmt.Fprintln(w)
	w.Flush()
}

func cell(c trace.Count) string {
	if c.Ops == 0 {
		return "-"
	}
	return brief(c.Ops, 1000, "", "k", "M", "G", "T") + "/" + briefBytes(c.Bytes)
}

func briefBytes(n int64) string { return brief(n, 1024, "B", "KiB", "MiB", "GiB", "TiB") }

// brief writes numbers of up to five digits exactly, and rounds larger ones to about three digits and a unit.
func brief(n int64, base float64, units ...string) string {
	if n < 100_000 {
		return strconv.FormatInt(n, 10) + units[0]
	}
	value := float64(n)
	for ; value >= 999.5 && len(units) > 1; units = units[1:] {
		value /= base
	}
	if value >= 999.5 {
		return fmt.Sprintf("%.0f%s", value, units[0])
	}
	return fmt.Sprintf("%.3g%s", value, units[0])
}
