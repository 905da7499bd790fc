package report

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// A Plot shows figures against sizes in bytes, which are on a logarithmic axis.
type Plot struct {
	Title string
	Unit  Unit
	// Linear gives the figures an axis from zero, in place of a logarithmic one.
	Linear bool
	Series []Series
}

// A Series is one contestant's line.
type Series struct {
	Name   string
	Points []Point
}

// A Point is a figure at a size. Both are positive.
type Point struct{ Size, Figure float64 }

// The picture's size, and the edges of the area inside the axes.
const (
	width, height = 560, 340
	left, right   = 72, 536
	top, bottom   = 56, 310
	letterWidth   = 7
)

// These stay distinct under the common kinds of colour blindness.
var colours = []string{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"}

// An axis maps whole powers of a base or else multiples of a step, from low to high, onto pixels.
type axis struct{ base, step, low, high, from, to float64 }

// newLinearAxis takes the least round step of which mostSteps reach top.
func newLinearAxis(top, from, to float64) axis {
	const mostSteps = 8
	decade := math.Pow10(int(math.Floor(math.Log10(top / mostSteps))))
	a := axis{from: from, to: to}
	for _, factor := range []float64{10, 5, 2, 1} {
		if step := factor * decade; top <= mostSteps*step {
			a.step, a.high = step, math.Ceil(top/step)
		}
	}
	return a
}

func newAxis(values []float64, base, from, to float64) axis {
	a := axis{base: base, from: from, to: to}
	for i, v := range values {
		const slack = 1e-9 // keeps an exact power from rounding to its neighbour
		low, high := math.Floor(a.place(v)+slack), math.Ceil(a.place(v)-slack)
		if i == 0 {
			a.low, a.high = low, high
		}
		a.low, a.high = min(a.low, low), max(a.high, high)
	}
	a.high = max(a.high, a.low+1)
	return a
}

// place counts the ticks from the one numbered 0 up to v.
func (a axis) place(v float64) float64 {
	if a.step > 0 {
		return v / a.step
	}
	return math.Log(v) / math.Log(a.base)
}

func (a axis) pixel(v float64) float64 {
	return a.from + (a.place(v)-a.low)/(a.high-a.low)*(a.to-a.from)
}

func (a axis) ticks() (values []float64) {
	for p := a.low; p <= a.high; p++ {
		if a.step > 0 {
			values = append(values, p*a.step)
		} else {
			values = append(values, math.Pow(a.base, p))
		}
	}
	return values
}

func (p Plot) axes() (x, y axis) {
	var sizes, figures []float64
	for _, s := range p.Series {
		for _, point := range s.Points {
			sizes, figures = append(sizes, point.Size), append(figures, point.Figure)
		}
	}
	x = newAxis(sizes, 16, left, right)
	if p.Linear && len(figures) > 0 {
		return x, newLinearAxis(slices.Max(figures), bottom, top)
	}
	return x, newAxis(figures, 10, bottom, top)
}

// SVG draws the plot.
func (p Plot) SVG() string {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`, width, height)
	line(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	line(`<text x="%d" y="20" font-size="14">%s</text>`, left, html.EscapeString(p.Title))
	x, y := p.axes()
	for _, v := range x.ticks() {
		line(`<path d="M%.0f %dV%d" stroke="#ddd"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%s</text>`,
			x.pixel(v), top, bottom, bottom+18, Bytes.Format(v))
	}
	for _, v := range y.ticks() {
		label := "0"
		if v > 0 {
			label = p.Unit.Format(v)
		}
		line(`<path d="M%d %.0fH%d" stroke="#ddd"/><text x="%d" y="%.0f" text-anchor="end">%s</text>`,
			left, y.pixel(v), right, left-6, y.pixel(v)+4, label)
	}
	legend := left
	for i, s := range p.Series {
		var points []string
		for _, point := range s.Points {
			points = append(points, fmt.Sprintf("%.1f,%.1f", x.pixel(point.Size), y.pixel(point.Figure)))
		}
		colour := colours[i%len(colours)]
		line(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.Join(points, " "), colour)
		line(`<text x="%d" y="42" fill="%s">■ %s</text>`, legend, colour, html.EscapeString(s.Name))
		legend += (len(s.Name) + 4) * letterWidth
	}
	line(`</svg>`)
	return b.String()
}
