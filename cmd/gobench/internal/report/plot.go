package report

import (
	"fmt"
	"image/color"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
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

// These colours stay distinct under the common kinds of colour blindness.
var colours = []color.RGBA{
	{0x00, 0x72, 0xb2, 0xff}, {0xe6, 0x9f, 0x00, 0xff}, {0x00, 0x9e, 0x73, 0xff},
	{0xcc, 0x79, 0xa7, 0xff}, {0xd5, 0x5e, 0x00, 0xff}, {0x56, 0xb4, 0xe9, 0xff},
}

// Save draws the plot into a file, in the format that the file's extension names.
func (p Plot) Save(path string) error {
	chart := plot.New()
	chart.Title.Text = p.Title
	chart.Legend.Top, chart.Legend.Left, chart.Legend.Padding = true, true, vg.Points(2)
	for _, style := range []*text.Style{&chart.Title.TextStyle, &chart.Legend.TextStyle, &chart.X.Tick.Label, &chart.Y.Tick.Label} {
		style.Font.Variant = "Sans"
	}
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{Y: 0xdd}, color.Gray{Y: 0xdd}
	chart.Add(grid)
	for i, s := range p.Series {
		line, err := s.line()
		if err != nil {
			return fmt.Errorf("plot %s: %s: %w", p.Title, s.Name, err)
		}
		line.Color, line.Width = colours[i%len(colours)], vg.Points(1.5)
		chart.Add(line)
		chart.Legend.Add(s.Name, line)
	}
	setLogarithmic(&chart.X, 16, Bytes)
	if p.Linear {
		chart.Y.Min, chart.Y.Tick.Marker = 0, linearTicks(p.Unit)
		chart.Y.Max = max(1.05*chart.Y.Max, 1)
	} else {
		setLogarithmic(&chart.Y, 10, p.Unit)
	}
	return chart.Save(6*vg.Inch, 3.6*vg.Inch, path)
}

func (s Series) line() (*plotter.Line, error) {
	var points plotter.XYs
	for _, point := range s.Points {
		if point.Size <= 0 || point.Figure <= 0 {
			return nil, fmt.Errorf("the point %v is not positive", point)
		}
		points = append(points, plotter.XY{X: point.Size, Y: point.Figure})
	}
	return plotter.NewLine(points)
}

// setLogarithmic widens an axis to whole powers of base, and puts a tick at each.
func setLogarithmic(axis *plot.Axis, base float64, unit Unit) {
	if axis.Min > axis.Max { // there are no points
		axis.Min, axis.Max = 1, 1
	}
	const slack = 1e-9 // keeps an exact power from rounding to its neighbour
	low := math.Floor(math.Log(axis.Min)/math.Log(base) + slack)
	high := max(math.Ceil(math.Log(axis.Max)/math.Log(base)-slack), low+1)
	var ticks plot.ConstantTicks
	for power := low; power <= high; power++ {
		value := math.Pow(base, power)
		ticks = append(ticks, plot.Tick{Value: value, Label: unit.Format(value)})
	}
	axis.Min, axis.Max = ticks[0].Value, ticks[len(ticks)-1].Value
	axis.Scale, axis.Tick.Marker = plot.LogScale{}, ticks
}

// linearTicks labels the default ticks in a unit.
func linearTicks(unit Unit) plot.TickerFunc {
	return func(low, high float64) []plot.Tick {
		ticks := plot.DefaultTicks{}.Ticks(low, high)
		for i, tick := range ticks {
			switch {
			case tick.Value == 0:
				ticks[i].Label = "0"
			case !tick.IsMinor():
				ticks[i].Label = unit.Format(tick.Value)
			}
		}
		return ticks
	}
}
