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
