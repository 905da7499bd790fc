// Package report turns the measurements of package compare into Markdown tables and SVG plots.
package report

import (
	"slices"
	"strconv"
)

// A Unit is a kind of figure.
type Unit struct {
	// scales go from large to small.
	scales       []scale
	moreIsBetter bool
}

type scale struct {
	size   float64
	suffix string
}

// The units. Their figures are in seconds, per second, in bytes per second, in cores and in bytes.
var (
	Time      = Unit{scales: []scale{{1, "s"}, {1e-3, "ms"}, {1e-6, "µs"}, {1e-9, "ns"}}}
	Rate      = Unit{scales: []scale{{1e6, "M/s"}}, moreIsBetter: true}
	Bandwidth = Unit{scales: []scale{{1e9, "GB/s"}, {1e6, "MB/s"}, {1e3, "kB/s"}}, moreIsBetter: true}
	Share     = Unit{scales: []scale{{0.01, "%"}}}
	Bytes     = Unit{scales: []scale{{1 << 30, "GiB"}, {1 << 20, "MiB"}, {1 << 10, "KiB"}, {1, "B"}}}
)

// Format writes a figure with at most three significant digits.
func (u Unit) Format(v float64) string {
	s := u.scales[len(u.scales)-1]
	// The margin makes a figure that rounds up take the next scale, so 999.9 ns is written as 1 µs.
	if i := slices.IndexFunc(u.scales, func(s scale) bool { return v >= 0.9995*s.size }); i >= 0 {
		s = u.scales[i]
	}
	return threeDigits(v/s.size) + " " + s.suffix
}

func threeDigits(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Ratio returns how many times better a is than b.
func (u Unit) Ratio(a, b float64) float64 {
	switch {
	case a == b:
		return 1
	case u.moreIsBetter:
		return a / b
	}
	return b / a
}
