package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/gorun-hpc/mpi/internal/trace"
)

// A tally adds up the counters that --stats prints.
type tally struct {
	issued, executed counts
	traffic          traffic
	load             load
}

type counts map[labels]trace.Count

// labels identify a row. Rows of executed operations have a worker and sort by order. Rows of issued ones have
// neither.
type labels struct {
	order                      int
	worker, transport, op, how string
}

func (t *tally) addRank(rank int, report trace.Stats) {
	t.traffic.add(rank, report.Flows)
	t.issued.add(labels{}, report.Issued)
	worker := labels{order: rank, worker: fmt.Sprintf("worker in rank %d", rank)}
	if t.traffic.ranks > maxSide { // too many for a table each
		worker = labels{order: -1, worker: "workers in the ranks"}
	}
	t.executed.add(worker, report.Executed)
	t.load.addRank(rank, report)
}

func (t *tally) addWorker(h *host, report trace.Stats) {
	t.executed.add(labels{order: h.ranks[0].Rank, worker: "worker on " + h.Name}, report.Executed)
	t.load.addWorker(h, report)
}

func (c *counts) add(l labels, rows []trace.StatsRow) {
	if *c == nil {
		*c = counts{}
	}
	for _, row := range rows {
		if row.Count != (trace.Count{}) {
			l.transport, l.op, l.how = row.Transport, row.Op, row.How
			sum := (*c)[l]
			(*c)[l] = trace.Count{Ops: sum.Ops + row.Ops, Bytes: sum.Bytes + row.Bytes}
		}
	}
}

func (c counts) sorted() []labels {
	return slices.SortedFunc(maps.Keys(c), func(a, b labels) int {
		return cmp.Or(cmp.Compare(a.order, b.order), cmp.Compare(a.worker, b.worker),
			cmp.Compare(a.transport, b.transport), cmp.Compare(a.op, b.op), cmp.Compare(a.how, b.how))
	})
}

func (t *tally) String() string {
	if len(t.issued)+len(t.executed) == 0 {
		return "gorun: no operations were counted\n"
	}
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	if len(t.issued) > 0 {
		fmt.Fprint(w, "gorun: issued by the ranks\n  transport\toperation\thow\toperations\tbytes\n")
		for _, l := range t.issued.sorted() {
			fmt.Fprintf(w, "  %s\t%s\t%s\t%d\t%d\n", l.transport, l.op, cmp.Or(l.how, "-"), t.issued[l].Ops, t.issued[l].Bytes)
		}
	}
	worker := ""
	for _, l := range t.executed.sorted() {
		if l.worker != worker {
			worker = l.worker
			fmt.Fprintf(w, "gorun: executed by the %s\n  transport\toperation\toperations\tbytes\n", worker)
		}
		fmt.Fprintf(w, "  %s\t%s\t%d\t%d\n", l.transport, strings.TrimSpace(l.op+" "+l.how), t.executed[l].Ops, t.executed[l].Bytes)
	}
	t.load.print(w)
	w.Flush()
	t.traffic.print(&b)
	return b.String()
}
