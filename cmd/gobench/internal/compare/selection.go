package compare

import "context"

// choose picks a line's rival by knock-out: the best candidate so far meets each of the others. These turns go into no
// figure, so a candidate that was lucky here does not carry its luck into the ratio.
func (s *session) choose(ctx context.Context, l *line) {
	for _, challenger := range l.candidates {
		s.progress.show("choosing a rival for %s: %s", l.name, challenger.way)
		if l.rival == nil || s.beats(ctx, l.row, challenger, l.rival) {
			l.rival = challenger
		}
	}
}

// beats reports whether the challenger is the first to win two pairs, or wins a steady one by more than a
// disturbance of one turn would explain.
func (s *session) beats(ctx context.Context, r row, challenger, champion *entry) bool {
	const enoughWins, clearLead = 2, 5
	d := min(s.turnTime(r), s.Time) / 2
	wins, losses := 0, 0
	for wins < enoughWins && losses < enoughWins {
		before := len(champion.failures)
		p, ok := s.runPair(ctx, r, [2]*entry{challenger, champion}, side((wins+losses)%2), d)
		if !ok {
			return champion.retired() || len(champion.failures) > before
		}
		ratio := p.ratio(r.metric)
		switch {
		case p.steady() && max(ratio, 1/ratio) >= clearLead:
			return ratio > 1
		case ratio > 1:
			wins++
		default:
			losses++
		}
	}
	return wins > losses
}
