package report

import (
	"encoding/xml"
	"fmt"
	"math"
	"math/rand/v2"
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
	} {
		assert.Equal(t, want, got)
	}
}

func TestEstimate(t *testing.T) {
	// The logarithms to base 2 are 0, 1 and 2: their mean is 1, its error 1/√3, and Student's t for them 4.3027.
	e := NewEstimate([]float64{1, 2, 4})
	margin := math.Pow(2, 4.3027/math.Sqrt(3))
	assert.InEpsilon(t, 2, e.Mean, 1e-9)
	assert.InEpsilon(t, 2/margin, e.Low, 1e-3)
	assert.InEpsilon(t, 2*margin, e.High, 1e-3)
	assert.Equal(t, "2.00× (0.36–11.2)", e.String())
	assert.Equal(t, "401×", NewEstimate([]float64{400.7}).String(), "one sample has no interval")
	assert.Equal(t, "0.012× (0.012–0.012)", NewEstimate([]float64{0.012, 0.012}).String())
}

func TestIntervalCoversTheTruthAsOftenAsItSays(t *testing.T) {
	const trials, truth = 2000, 1.3
	random := rand.New(rand.NewPCG(1, 2))
	covered := 0
	for range trials {
		ratios := make([]float64, 8)
		for i := range ratios {
			ratios[i] = truth * math.Exp(0.2*random.NormFloat64())
		}
		if e := NewEstimate(ratios); e.Low <= truth && truth <= e.High {
			covered++
		}
	}
	assert.InDelta(t, 0.95, float64(covered)/trials, 0.015)
}

func TestTable(t *testing.T) {
	table := Table{Header: []string{"Case", "A"}}
	table.Add("x", Time.Format(2e-6))
	table.Add("yy", None)
	assert.Equal(t, "| Case | A    |\n| ---- | ---- |\n| x    | 2 µs |\n| yy   | –    |\n", table.String())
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
