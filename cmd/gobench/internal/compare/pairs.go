package compare

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
	"github.com/gorun-hpc/mpi/cmd/gobench/internal/report"
)

// A side is one of the two contestants in a pair.
type side int

const (
	ourSide side = iota
	rivalSide
)

// A pair is a turn of each of two contestants, one straight after the other.
type pair struct {
	round   int
	results [2]cases.Result
	// trips holds the probe's readings before, between and after the turns.
	trips []time.Duration
}

// ratio returns how many times better our side did.
func (p pair) ratio(m metric) float64 {
	return m.unit.Ratio(m.of(p.results[ourSide]), m.of(p.results[rivalSide]))
}

// attempts is how many times a pair is run while the cores move during it.
const attempts = 3

// runPair gives both contestants a turn of the time d. It repeats a pair during which the cores moved, which the probe
// alone decides, and never the results. The last attempt counts in any case.
func (s *session) runPair(ctx context.Context, r row, contestants [2]*entry, first side, d time.Duration) (p pair, ok bool) {
	for range attempts {
		if !s.ready(ctx, contestants[0]) || !s.ready(ctx, contestants[1]) {
			return p, false
		}
		p.trips = []time.Duration{s.probe()}
		for _, who := range []side{first, 1 - first} {
			p.results[who], ok = s.turn(ctx, contestants[who], d)
			if !ok {
				return p, false
			}
			p.trips = append(p.trips, s.probe())
		}
		if p.steady() || !r.feelsDistance() {
			break
		}
	}
	s.progress.trace(fmt.Sprintf("pair %s: ratio %.3g, round trips %v", r.name, p.ratio(r.metric), p.trips))
	return p, true
}

// figure returns the geometric mean of one side's figures, weighted as in ratio.
func (l *line) figure(who side, m metric) float64 {
	return l.estimate(func(p pair) float64 { return m.of(p.results[who]) }).Mean
}

// ratio returns how many times better we did than the rival, if there was one.
func (l *line) ratio() (ratio report.Estimate, known bool) {
	if l.rival == nil || len(l.pairs) == 0 {
		return ratio, false
	}
	return l.estimate(func(p pair) float64 { return p.ratio(l.metric) }), true
}

// estimate takes one sample from each round. The pairs of a round are not independent, since they come from the same
// processes with the same memory.
func (l *line) estimate(of func(pair) float64) report.Estimate {
	rounds := map[int][]float64{}
	for _, p := range l.pairs {
		rounds[p.round] = append(rounds[p.round], of(p))
	}
	var samples []float64
	for _, round := range slices.Sorted(maps.Keys(rounds)) {
		samples = append(samples, report.NewEstimate(rounds[round]).Mean)
	}
	return report.NewEstimate(samples)
}

// average returns the arithmetic mean of one side's figure that may be zero.
func (l *line) average(who side, m metric) (sum float64) {
	for _, p := range l.pairs {
		sum += m.of(p.results[who])
	}
	return sum / float64(len(l.pairs))
}
