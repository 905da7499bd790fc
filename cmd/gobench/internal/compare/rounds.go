package compare

import (
	"context"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
)

// measure chooses the lines' rivals and runs their pairs. It returns the lines to report.
func (s *session) measure(ctx context.Context, lines []*line) []*line {
	if s.AllWays {
		lines = lineForEachCandidate(lines)
	}
	for _, stage := range stages(lines) {
		name := fmt.Sprintf("%d row(s) from %s on %s", len(stage), stage[0].name, stage[0].setting)
		s.progress.begin("choosing rivals for " + name)
		for _, l := range stage {
			s.choose(ctx, l)
		}
		s.stopJobs()
		s.progress.begin("measuring " + name)
		// Each round launches the contestants anew, since speed depends on where a process's memory happens to lie.
		for round := range s.Rounds {
			// A job's first moments are its slowest, and should not always fall on the same row.
			start := round * len(stage) / s.Rounds
			for _, l := range slices.Concat(stage[start:], stage[:start]) {
				s.progress.show("round %d of %d: %s on %s", round+1, s.Rounds, l.name, l.where())
				s.runRound(ctx, l, round)
			}
			s.stopJobs()
		}
	}
	return lines
}

func lineForEachCandidate(lines []*line) (all []*line) {
	for _, l := range lines {
		if len(l.candidates) == 0 {
			all = append(all, l)
		}
		for _, e := range l.candidates {
			all = append(all, &line{row: l.row, ours: l.ours, candidates: []*entry{e}})
		}
	}
	return all
}

// stages groups the lines that can share jobs, so that few jobs stand by at a time.
func stages(lines []*line) (groups [][]*line) {
	for _, l := range lines {
		i := slices.IndexFunc(groups, func(g []*line) bool { return g[0].setting == l.setting && g[0].kind == l.kind })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], l)
	}
	return groups
}

func (s *session) runRound(ctx context.Context, l *line, round int) {
	d := s.turnTime(l.row)
	if l.kind == wordcountJob && round >= wordcountRounds {
		return
	}
	for i := 0; l.rival != nil && i < l.pairsPerRound(); i++ {
		// The sides take turns to go first, so that a drift in the machine's speed favours neither.
		if p, ok := s.runPair(ctx, l.row, [2]*entry{l.ours, l.rival}, side((round+i)%2), d); ok {
			p.round = round
			l.pairs = append(l.pairs, p)
		} else if len(l.pairs) == 0 && l.rival.retired() {
			// Our figure is worth having even if no peer can do the work.
			l.rival = nil
		}
	}
	if l.rival != nil {
		return
	}
	if result, ok := s.turn(ctx, l.ours, d); ok {
		l.pairs = append(l.pairs, pair{round: round, results: [2]cases.Result{ourSide: result}})
	}
}

func (r row) pairsPerRound() int {
	if r.size > 0 || r.group == collectivesGroup || r.group == cgGroup || !r.feelsDistance() {
		return 1
	}
	return 2
}
