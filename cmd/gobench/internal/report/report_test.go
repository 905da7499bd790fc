package report

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFormat(t *testing.T) {
	for want, got := range map[string]string{
		"183 ns": Time.Format(1.8349e-7), "1 µs": Time.Format(999.9e-9), "0.5 ns": Time.Format(5e-10), "12.3 s": Time.Format(12.34),
		"0.033 M/s": Rate.Format(33000), "1230 M/s": Rate.Format(1.234e9), "5.3 GB/s": Bandwidth.Format(5.3e9),
		"0 %": Share.Format(0), "100 %": Share.Format(1), "16 MiB": Bytes.Format(16 << 20),
		"0.99×": Times(0.9999), "1.10×": Times(1.1), "12.3×": Times(12.39), "400×": Times(400.7),
	} {
		assert.Equal(t, want, got)
	}
}

func TestMedian(t *testing.T) {
	values := []float64{9, 1, 100, 2, 3}
	assert.Equal(t, 3.0, Median(values))
	assert.Equal(t, 5.5, Median(values[:4]))
	assert.Equal(t, []float64{9, 1, 100, 2, 3}, values)
}

func TestVerdict(t *testing.T) {
	cell := func(figures ...float64) Cell { return Cell{Figures: figures} }
	rivals := []Cell{{Failure: "hung"}, cell(1, 6, 7), cell(3), cell(8, 8, 100)}
	for name, c := range map[string]struct {
		Contest
		want [3]string
	}{
		"less time wins":   {Contest{Unit: Time, Ours: cell(2, 2, 50), Rivals: rivals, Target: 1.5}, [3]string{"1.50×", "1.50×", "yes"}},
		"more rate wins":   {Contest{Unit: Rate, Ours: cell(2, 2, 50), Rivals: rivals, Target: 0.4}, [3]string{"0.25×", "0.40×", "**no**"}},
		"a near miss":      {Contest{Unit: Rate, Ours: cell(7.99), Rivals: rivals, Target: 1}, [3]string{"0.99×", "1.00×", "**no**"}},
		"no target":        {Contest{Unit: Time, Ours: cell(6), Rivals: rivals}, [3]string{"0.50×", None, None}},
		"no rival figures": {Contest{Unit: Time, Ours: cell(6), Rivals: rivals[:1], Target: 1}, [3]string{None, "1.00×", None}},
		"we failed once":   {Contest{Unit: Time, Ours: Cell{[]float64{1}, "failed"}, Rivals: rivals, Target: 1}, [3]string{"3.00×", "1.00×", "**no**"}},
		"under a limit":    {Contest{Unit: Bytes, Ours: cell(6), Rivals: rivals, Limit: 7}, [3]string{"0.50×", "under 7 B", "yes"}},
		"at a limit":       {Contest{Unit: Bytes, Ours: cell(7), Limit: 7}, [3]string{None, "under 7 B", "**no**"}},
	} {
		ratio, target, met := c.Verdict()
		assert.Equal(t, c.want, [3]string{ratio, target, met}, name)
	}
}

func TestTable(t *testing.T) {
	table := Table{Header: []string{"Case", "A"}}
	table.Add("x", Cell{Figures: []float64{2e-6}}.Format(Time))
	table.Add("yy", Cell{}.Format(Time))
	assert.Equal(t, "| Case | A    |\n| ---- | ---- |\n| x    | 2 µs |\n| yy   | –    |\n", table.String())
	assert.Equal(t, "2 s (also hung)", Cell{[]float64{2}, "hung"}.Format(Time))
}

// drawn saves a plot, and returns its texts and the paths of its first series.
func drawn(t *testing.T, plot Plot) (texts, paths []string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "plot.svg")
	require.NoError(t, plot.Save(file))
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.NotRegexp(t, `NaN|Inf\b`, string(data))
	var svg struct {
		Texts []string `xml:"g>text"`
		Paths []struct {
			Data  string `xml:"d,attr"`
			Style string `xml:"style,attr"`
		} `xml:"g>path"`
	}
	require.NoError(t, xml.Unmarshal(data, &svg))
	for _, path := range svg.Paths {
		if strings.Contains(path.Style, "stroke:#0072B2") {
			paths = append(paths, path.Data)
		}
	}
	return svg.Texts, paths
}

func TestPlotWithLogarithmicAxes(t *testing.T) {
	texts, paths := drawn(t, Plot{Title: "a < b", Unit: Time, Series: []Series{
		{Name: "x & y", Points: []Point{{1, 1e-6}, {16, 1e-5}, {256, 1e-4}}}, {Name: "failed"},
	}})
	assert.Equal(t, []string{"a < b", "1 B", "16 B", "256 B", "1 µs", "10 µs", "100 µs", "x & y", "failed"}, texts)
	require.NotEmpty(t, paths)
	var x, y [3]float64
	_, err := fmt.Sscanf(paths[0], "M%f,%fL%f,%fL%f,%f", &x[0], &y[0], &x[1], &y[1], &x[2], &y[2])
	require.NoError(t, err)
	assert.InDelta(t, (x[0]+x[2])/2, x[1], 0.1, "equal factors take equal distances")
	assert.InDelta(t, (y[0]+y[2])/2, y[1], 0.1)
}

func TestLinearAxisStartsAtZeroAndHasUnits(t *testing.T) {
	texts, _ := drawn(t, Plot{Unit: Bandwidth, Linear: true, Series: []Series{{Name: "x", Points: []Point{{1, 7e9}, {16, 10e9}}}}})
	assert.Subset(t, texts, []string{"0", "5 GB/s", "10 GB/s"})
}

func TestPlotOfFewPoints(t *testing.T) {
	for _, linear := range []bool{false, true} {
		for _, points := range [][]Point{nil, {{1, 1e-6}}} {
			texts, _ := drawn(t, Plot{Unit: Time, Linear: linear, Series: []Series{{Name: "x", Points: points}}})
			assert.Subset(t, texts, []string{"1 B", "16 B", "x"})
		}
	}
	zero := Plot{Unit: Time, Series: []Series{{Name: "x", Points: []Point{{1, 0}}}}}
	assert.ErrorContains(t, zero.Save(filepath.Join(t.TempDir(), "plot.svg")), "not positive")
}
