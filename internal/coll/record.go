package coll

import (
	"errors"
	"fmt"
	"strings"
)

// recorded is how many of a group's last calls a Record describes.
const recorded = 8

// A Record is what one member has made of a group's collectives. Members that differ in Calls or Digest have left each
// other's messages or posts unread, which none notices if none has to wait.
type Record struct {
	Rank          int
	Calls, Digest uint64
	// Last has the packed signatures of the last calls, by their tags modulo its length. It is 0 for one that has failed.
	Last [recorded]uint64
}

// Record returns this member's.
func (g *Group) Record() Record {
	r := Record{Rank: g.Rank, Calls: g.begun, Digest: g.digest}
	for tag := g.begun - min(g.begun, recorded); tag < g.begun; tag++ {
		if c := g.find(tag); c != nil {
			r.Last[tag%recorded] = c.label.Signature
		} else {
			r.Last[tag%recorded] = g.ended[tag%remembered].Signature
		}
	}
	return r
}

// Agrees reports whether two members have made the same calls.
func (r Record) Agrees(other Record) bool { return r.Calls == other.Calls && r.Digest == other.Digest }

func (r Record) claim(tag uint64) claim {
	return claim{r.Rank, packedSignature(r.Last[tag%recorded]), unknown}
}

// Difference says how r differs from the record of a member that has made at least as many calls.
func (r Record) Difference(other Record) error {
	first := other.Calls - min(other.Calls, recorded)
	for tag := first; tag < r.Calls; tag++ {
		if a, b := r.claim(tag), other.claim(tag); !a.agrees(b) && a.signature != 0 && b.signature != 0 {
			return fmt.Errorf("in %v, call %d, %w", a.signature.kind(), tag, disagreement(a, b))
		}
	}
	if r.Calls == other.Calls {
		return fmt.Errorf("ranks %d and %d disagree on the arguments of one of their %d calls", min(r.Rank, other.Rank), max(r.Rank, other.Rank), r.Calls)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "ranks %d and %d disagree on the number of calls: %d against %d", r.Rank, other.Rank, r.Calls, other.Calls)
	if missed := other.claim(r.Calls).signature; r.Calls >= first && missed != 0 {
		fmt.Fprintf(&text, ", and rank %d never called %v", r.Rank, missed.kind())
	}
	return errors.New(text.String())
}

// noteFailure tells the audit of a call that fails, unless the application may never ask for its error.
func (c *Call) noteFailure() {
	if c.request == nil || !c.request.Unwaited() {
		c.Context.CollectiveFailed()
	}
}
