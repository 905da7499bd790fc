package report

import (
	"slices"
	"strings"
)

// None fills a cell that has nothing to say.
const None = "–"

// A Table is a Markdown table.
type Table struct {
	Header []string
	Rows   [][]string
}

// Add adds a row.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

// String pads the columns, so that the table is readable on a terminal too.
func (t *Table) String() string {
	rule := slices.Repeat([]string{"---"}, len(t.Header))
	rows := slices.Concat([][]string{t.Header, rule}, t.Rows)
	widths := make([]int, len(t.Header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len([]rune(cell)))
		}
	}
	for i, width := range widths {
		rule[i] = strings.Repeat("-", width)
	}
	var b strings.Builder
	for _, row := range rows {
		for i, cell := range row {
			b.WriteString("| " + cell + strings.Repeat(" ", widths[i]-len([]rune(cell))+1))
		}
		b.WriteString("|\n")
	}
	return b.String()
}

// A Cell is one contestant's figures for one case, one from each round that gave any.
type Cell struct {
	Figures []float64
	// Failure says in a word or two what went wrong in some round, if anything did.
	Failure string
}

// Format writes the median, the failure, or both.
func (c Cell) Format(u Unit) string {
	switch {
	case len(c.Figures) == 0 && c.Failure == "":
		return None
	case len(c.Figures) == 0:
		return c.Failure
	case c.Failure == "":
		return u.Format(Median(c.Figures))
	}
	return u.Format(Median(c.Figures)) + " (also " + c.Failure + ")"
}

// A Contest is the library against its rivals on one case.
type Contest struct {
	Unit   Unit
	Ours   Cell
	Rivals []Cell
	// Target is the least ratio wanted, and Limit a figure of ours to beat. Either or both are 0.
	Target, Limit float64
}

// BestRival returns the index of the rival with the best median, or -1 if none has one.
func (c Contest) BestRival() int {
	best := -1
	for i, rival := range c.Rivals {
		if len(rival.Figures) > 0 && (best < 0 || c.Unit.Ratio(Median(rival.Figures), Median(c.Rivals[best].Figures)) > 1) {
			best = i
		}
	}
	return best
}

// Ratio returns how many times better the library is than the best rival, if both have figures.
func (c Contest) Ratio() (ratio float64, known bool) {
	best := c.BestRival()
	if best < 0 || len(c.Ours.Figures) == 0 {
		return 0, false
	}
	return c.Unit.Ratio(Median(c.Ours.Figures), Median(c.Rivals[best].Figures)), true
}

// BestRounds returns c with each contestant's best figure alone.
func (c Contest) BestRounds() Contest {
	best := func(cell Cell) Cell {
		if len(cell.Figures) > 0 && c.Unit.moreIsBetter {
			cell.Figures = []float64{slices.Max(cell.Figures)}
		} else if len(cell.Figures) > 0 {
			cell.Figures = []float64{slices.Min(cell.Figures)}
		}
		return cell
	}
	c.Ours, c.Rivals = best(c.Ours), slices.Clone(c.Rivals)
	for i, rival := range c.Rivals {
		c.Rivals[i] = best(rival)
	}
	return c
}

// Verdict writes the ratio to the best rival, the target, and whether that is met.
// A case in which the library failed even once has not met it.
func (c Contest) Verdict() (ratio, target, met string) {
	ratio, target, met = None, None, None
	if c.Limit > 0 {
		target = "under " + c.Unit.Format(c.Limit)
	} else if c.Target > 0 {
		target = Times(c.Target)
	}
	if r, known := c.Ratio(); known {
		ratio = Times(r)
		if c.Target > 0 {
			met = YesOrNo(r >= c.Target)
		}
	}
	if c.Limit > 0 && len(c.Ours.Figures) > 0 {
		met = YesOrNo(c.Unit.Ratio(Median(c.Ours.Figures), c.Limit) > 1)
	}
	if c.Ours.Failure != "" {
		met = YesOrNo(false)
	}
	return ratio, target, met
}

// YesOrNo writes whether a target is met.
func YesOrNo(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}
