package audit

import (
	"fmt"
	"maps"
	"slices"
)

// A Verdict ends a round. The zero Verdict ends the audit, and finds no fault.
type Verdict struct {
	// Again asks for another report. If Examine is set too, that is to have the claims of Bucket.
	Again, Examine bool
	Bucket         Bucket
	// Disagreement, if not empty, says how the members of a communicator disagree.
	Disagreement string
	// Comm is that communicator, if it is known, and Fewest the fewest calls that a member has made on it.
	Comm   Comm
	Fewest uint64
}

// A Judge collects the reports of each round. It is for one goroutine at a time.
type Judge struct {
	// Reports is how many make a round.
	Reports int
	// Warn tells the user. It is called before the last verdict is returned.
	Warn func(text string)

	total          Report
	heard          int
	examined, over bool
}

// Hear takes a report, and returns a verdict if that ends the round.
func (j *Judge) Hear(r Report) (v Verdict, ok bool) {
	if j.over {
		return v, false
	}
	j.total.Merge(r)
	if j.heard++; j.heard < j.Reports {
		return v, false
	}
	v = j.decide()
	j.total, j.heard, j.examined, j.over = Report{}, 0, v.Examine, !v.Again
	return v, true
}

// Dismiss ends the audit because a rank will not report. If it returns true, the ranks are to get the zero Verdict.
func (j *Judge) Dismiss() bool {
	wasOver := j.over
	j.total, j.over = Report{}, true
	return !wasOver
}

func (j *Judge) decide() (v Verdict) {
	r := &j.total
	switch {
	case r.Void:
		return v
	case r.InFlight != 0:
		return Verdict{Again: true}
	}
	for _, bucket := range slices.Sorted(maps.Keys(r.Checksums)) {
		if sum := r.Checksums[bucket]; sum.Sum == 0 || sum.Excused {
			continue
		}
		if !j.examined {
			return Verdict{Again: true, Examine: true, Bucket: bucket}
		}
		v = r.disagreement()
		break
	}
	if r.Unreceived.Count > 0 {
		j.Warn(r.Unreceived.warning("message", "received"))
	}
	if r.Unwaited.Count > 0 {
		j.Warn(r.Unwaited.warning("request", "waited for"))
	}
	if v.Disagreement != "" { // a deferred Close drops its error
		j.Warn("Close fails on every rank: " + v.Disagreement)
	}
	return v
}

// disagreement describes the one in which the lowest process has a part.
func (r *Report) disagreement() Verdict {
	const left = "a collective's messages were never received on "
	var v Verdict
	var pair []Claim
	for comm, claims := range r.Claims {
		if len(claims) == 2 && (pair == nil || claims[0].Process < pair[0].Process) {
			v.Comm, pair = comm, claims
		}
	}
	if pair == nil {
		return Verdict{Disagreement: left + "a communicator that was closed earlier: its ranks disagree on their calls"}
	}
	a, b := pair[0], pair[1]
	v.Fewest, v.Disagreement = a.Calls, fmt.Sprintf("%s%s: %v", left, a.Name, a.Difference(b.Record))
	if int(a.Process) != a.Rank || int(b.Process) != b.Rank {
		v.Disagreement += fmt.Sprintf(" (its rank %d is world rank %d, and its rank %d is world rank %d)", a.Rank, a.Process, b.Rank, b.Process)
	}
	return v
}
