package compare

import (
	"cmp"
	"context"
	"slices"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
	"github.com/gorun-hpc/mpi/cmd/gobench/internal/report"
)

// startupCase does nothing. Run first in every job, it tells a job that cannot start from a case that fails.
const startupCase = "startup"

func (s *session) runRounds(ctx context.Context, lines []*line) {
	// The implementations that are compared run next to each other, so that changes in the machine's speed affect them
	// alike.
	slices.SortStableFunc(s.ways, func(a, b *way) int {
		return cmp.Or(cmp.Compare(a.setting, b.setting), cmp.Compare(a.kind, b.kind))
	})
	for round := 1; round <= s.Rounds; round++ {
		for i, w := range s.ways {
			s.progress.round(round, s.Rounds, i, len(s.ways))
			pending := slices.DeleteFunc(slices.Clone(w.entries), (*entry).retired)
			if w.kind == sweepJob {
				// A job's first moments are its slowest, and in a sweep would always fall on the same size.
				start := (round - 1) * len(pending) / s.Rounds
				pending = slices.Concat(pending[start:], pending[:start])
			}
			for len(pending) > 0 && ctx.Err() == nil {
				s.progress.show("%s: %s", w, pending[0].spec)
				pending = s.runWay(ctx, w, pending)
			}
		}
		slices.Reverse(s.ways)
		if !s.AllWays {
			dropSlowWays(lines, round)
		}
	}
}

// retired reports whether an entry is worth no further rounds.
func (e *entry) retired() bool {
	return e.dropped || len(e.failures) > len(e.results) || e.way.kind == wordcountJob && len(e.results) == wordcountRounds
}

// runWay runs one job, and returns the entries that it did not get to because another failed.
func (s *session) runWay(ctx context.Context, w *way, pending []*entry) []*entry {
	switch w.kind {
	case wordcountJob:
		s.runWordcount(ctx, pending[0])
		return pending[1:]
	case startupJob:
		j := s.runJob(ctx, append(slices.Clip(w.words), startupCase), s.caseTimeout(w.kind), func(string) bool { return false })
		pending[0].record(cases.Result{Ops: 1, Seconds: j.wall.Seconds()}, j.failure)
		return nil
	}
	return s.runCases(ctx, w, pending)
}

func (s *session) runCases(ctx context.Context, w *way, pending []*entry) []*entry {
	words := append(slices.Clip(w.words), startupCase)
	for _, e := range pending {
		words = append(words, e.spec)
	}
	started, done := false, 0
	j := s.runJob(ctx, words, s.caseTimeout(w.kind), func(line string) bool {
		result, ok := cases.ParseResult(line)
		switch {
		case ok && result.Case == startupCase:
			started = true
		case ok && done < len(pending) && result.Case == pending[done].spec:
			pending[done].record(result, nil)
			done++
		default:
			return false
		}
		if done < len(pending) {
			s.progress.show("%s: %s", w, pending[done].spec)
		}
		return true
	})
	if done == len(pending) {
		// A peer's trouble in shutting down does not count against its figures.
		if j.failure != nil && w.who == us {
			pending[done-1].record(cases.Result{}, j.failure)
		}
		return nil
	}
	culprits := pending[done : done+1]
	if !started {
		culprits = pending[done:]
	}
	for _, e := range culprits {
		e.record(cases.Result{}, cmp.Or(j.failure, &failure{detail: "the job ended without a result"}))
	}
	return pending[done+len(culprits):]
}

// record adds a result, unless there is a failure to add.
func (e *entry) record(result cases.Result, f *failure) {
	if f != nil {
		e.failures = append(e.failures, *f)
	} else {
		e.results = append(e.results, result)
	}
}

// dropSlowWays narrows down each peer's ways of doing a row's work: after the
// first round to those within a factor of two of its best, and then to the best.
func dropSlowWays(lines []*line, round int) {
	for _, l := range lines {
		for _, entries := range l.byPeer {
			best := bestEntry(entries, l.metric)
			for _, e := range entries {
				if e != best && len(e.results) > 0 {
					e.dropped = e.dropped || round > 1 || l.metric.unit.Ratio(best.median(l.metric), e.median(l.metric)) > 2
				}
			}
		}
	}
}

// bestEntry returns the entry still in the running with the best median, or nil if none has a result.
func bestEntry(entries []*entry, m metric) (best *entry) {
	for _, e := range entries {
		if !e.dropped && len(e.results) > 0 && (best == nil || m.unit.Ratio(e.median(m), best.median(m)) > 1) {
			best = e
		}
	}
	return best
}

func (e *entry) median(m metric) float64 { return report.Median(e.cell(m).Figures) }

func (e *entry) cell(m metric) (c report.Cell) {
	for _, result := range e.results {
		c.Figures = append(c.Figures, m.of(result))
	}
	if len(e.failures) > 0 {
		c.Failure = e.failures[0].String()
	}
	return c
}
