package mpi

import (
	"fmt"
	"sync"

	"github.com/gorun-hpc/mpi/internal/rank"
)

// A waitSet describes a WaitAll or WaitAny that sleeps. It has a copy of the requests, so that the caller's slice does
// not escape to the heap. A call makes one only when it first goes to sleep.
type waitSet struct {
	// quantifier is "all" or "any".
	quantifier string
	// owner is the rank whose lock is held when String is called.
	owner *rank.Rank
	reqs  []Request
}

var waitSets = sync.Pool{New: func() any { return new(waitSet) }}

func newWaitSet(quantifier string, reqs []Request) *waitSet {
	s := waitSets.Get().(*waitSet)
	s.quantifier, s.reqs = quantifier, append(s.reqs, reqs...)
	return s
}

func (s *waitSet) free() {
	clear(s.reqs)
	s.owner, s.reqs = nil, s.reqs[:0]
	waitSets.Put(s)
}

// Redeem implements rank.Wait.
func (s *waitSet) Redeem() {
	for _, r := range s.reqs {
		if r.rank == s.owner {
			r.redeem()
		}
	}
}

func (s *waitSet) String() string {
	return rank.ListRequests(s.quantifier, len(s.reqs), func(i int) fmt.Stringer {
		if r := s.reqs[i]; r.rank == s.owner && !r.done() {
			return r.pending
		}
		return nil
	})
}
