package compare

import (
	"context"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
)

// oneStepTurns is how many times longer than others the turns of busy and idle are.
const oneStepTurns = 4

// residentTurns is the same for resident, in which the target pays for each turn and not for its work.
const residentTurns = 10

// turnTime returns how long a contestant is measured in a row's pairs.
func (s *session) turnTime(r row) time.Duration {
	switch {
	case r.size > 0 && r.size < 2<<20: // larger sizes need the whole time to settle in the caches
		return s.Time / 5
	case r.oneStep || r.kind == memoryJob:
		return oneStepTurns * s.Time
	case r.group == residentGroup:
		return residentTurns * s.Time
	}
	return s.Time
}

// caseTimeout is how long a job may go without finishing a case. The longest, idle, takes 5 times its turn's time.
func (s *session) caseTimeout(k jobKind) time.Duration {
	if k == wordcountJob {
		return 20 * s.Timeout
	}
	return s.Timeout + 5*oneStepTurns*s.Time
}

// ready launches an entry's job if it needs one, and reports whether the entry can take a turn.
func (s *session) ready(ctx context.Context, e *entry) bool {
	w := e.way
	if e.retired() || ctx.Err() != nil {
		return false
	}
	if w.running != nil || w.cg || w.kind == startupJob || w.kind == wordcountJob {
		return true
	}
	var f *failure
	w.running, f = s.launch(ctx, w)
	if f != nil {
		for _, other := range w.entries {
			other.failures = append(other.failures, *f)
		}
	}
	return f == nil
}

// turn measures an entry for the time d.
func (s *session) turn(ctx context.Context, e *entry, d time.Duration) (result cases.Result, ok bool) {
	if !s.ready(ctx, e) {
		return result, false
	}
	var f *failure
	switch w := e.way; {
	case w.cg:
		result, f = s.runCG(ctx, e)
	case w.kind == wordcountJob:
		result, f = s.runWordcount(ctx, e)
	case w.kind == startupJob:
		j := s.runWhole(ctx, w, s.arguments(w, ""), func(string) bool { return false })
		result, f = cases.Result{Ops: 1, Seconds: j.wall.Seconds()}, j.failure
	default:
		result, f = w.running.run(e.spec, d)
	}
	if f != nil {
		e.way.running = nil
		e.failures = append(e.failures, *f)
		return result, false
	}
	e.turns++
	return result, true
}

// stopJobs ends all running jobs side by side.
func (s *session) stopJobs() {
	for _, w := range s.ways {
		if w.running != nil {
			w.running.dismiss()
		}
	}
	for _, w := range s.ways {
		if w.running == nil {
			continue
		}
		// A peer's trouble in shutting down does not count against its figures.
		if f := w.running.stop(); f != nil && w.who == us {
			w.entries[0].failures = append(w.entries[0].failures, *f)
		}
		w.running = nil
	}
}
