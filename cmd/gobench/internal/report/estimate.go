package report

import (
	"math"
	"strconv"

	"golang.org/x/perf/benchmath"
)

// An Estimate is a geometric mean with its 95 % confidence interval.
type Estimate struct{ Mean, Low, High float64 }

// NewEstimate takes one or more independent, positive samples. The interval is Student's for their logarithms, so that
// it treats a ratio and its inverse alike.
func NewEstimate(samples []float64) Estimate {
	logs := make([]float64, len(samples))
	for i, sample := range samples {
		logs[i] = math.Log(sample)
	}
	s := benchmath.AssumeNormal.Summary(benchmath.NewSample(logs, &benchmath.DefaultThresholds), 0.95)
	return Estimate{Mean: math.Exp(s.Center), Low: math.Exp(s.Lo), High: math.Exp(s.Hi)}
}

// Inverse returns the estimate for the samples' reciprocals.
func (e Estimate) Inverse() Estimate {
	return Estimate{Mean: 1 / e.Mean, Low: 1 / e.High, High: 1 / e.Low}
}

// String writes the estimate as a ratio. A single sample has no interval.
func (e Estimate) String() string {
	if math.IsInf(e.High, 1) {
		return Times(e.Mean)
	}
	return Times(e.Mean) + " (" + factor(e.Low) + "–" + factor(e.High) + ")"
}

// Times writes a ratio.
func Times(ratio float64) string { return factor(ratio) + "×" }

func factor(ratio float64) string {
	decimals := 3
	switch {
	case ratio >= 100:
		decimals = 0
	case ratio >= 10:
		decimals = 1
	case ratio >= 0.1:
		decimals = 2
	}
	return strconv.FormatFloat(ratio, 'f', decimals, 64)
}
