package mpi

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/rank"
)

var errMixedRanks = errors.New("the requests belong to different ranks")

// searchStep is how many requests WaitAny looks at between two polls.
const searchStep = 128

// WaitAny waits until one of reqs has finished, puts the zero Request in its place, and returns its index
// and result. It passes over zero Requests, and returns the index -1 once there are no others.
// Of several that have finished it may take any.
//
// If ctx ends first, WaitAny returns -1 and the error, and cancels nothing: all the requests are still to be waited for.
func WaitAny(ctx context.Context, reqs []Request) (index int, status Status, err error) {
	index = anyNonzero(reqs)
	if index < 0 {
		return -1, noStatus, nil
	}
	if rank := reqs[index].rank; rank != nil {
		rank.Engine.Lock()
		defer rank.Engine.Unlock()
		rank.Engine.Release()
		index, err = awaitAny(ctx, rank, reqs)
		if err != nil {
			return -1, Status{}, wrap.Op("WaitAny", err)
		}
	}
	r := reqs[index]
	reqs[index] = Request{}
	if r.rank == nil {
		return index, noStatus, r.startError()
	}
	r.redeem()
	status, err = r.waitLocked(ctx, nil)
	return index, status, err
}

// anyNonzero returns the index of a request that is not zero, or -1. It samples a long
// slice, because a loop that empties it would otherwise walk over the same zeros every time.
func anyNonzero(reqs []Request) int {
	if len(reqs) > searchStep {
		for range len(reqs) / 8 {
			if i := rand.IntN(len(reqs)); reqs[i] != (Request{}) {
				return i
			}
		}
	}
	for i := range reqs {
		if reqs[i] != (Request{}) {
			return i
		}
	}
	return -1
}

func awaitAny(ctx context.Context, rank *rank.Rank, reqs []Request) (int, error) {
	var set *waitSet
	defer func() {
		if set != nil {
			rank.EndWait(set)
			set.free()
		}
	}()
	all := func() fmt.Stringer {
		if set == nil {
			set = newWaitSet("any", reqs)
			set.owner = rank
			rank.BeginWait(set)
		}
		return set
	}
	for {
		find := firstDone
		if len(reqs) > searchStep {
			find = searchDone
		}
		if index, err := find(rank, reqs); index >= 0 || err != nil {
			return index, err
		}
		if err := rank.Engine.WaitAmong(ctx, &rank.Messages.Completed, progress.Label("any of several requests"), all); err != nil {
			return -1, err
		}
	}
}

// firstDone returns the index of the first request that has finished, or -1.
func firstDone(rank *rank.Rank, reqs []Request) (int, error) {
	index := -1
	for i := range reqs {
		switch r := &reqs[i]; {
		case r.rank != nil && r.rank != rank:
			return -1, errMixedRanks
		case index < 0 && *r != Request{} && (r.rank == nil || r.done()):
			index = i
		}
	}
	return index, nil
}

// searchDone is firstDone for a long slice, and returns any request that has finished. It marks the pending requests
// that it passes, so that each reports its index when it completes. It polls between steps, so that a long search does
// not delay the messages that it is waiting for.
func searchDone(rank *rank.Rank, reqs []Request) (int, error) {
	marks := &rank.Messages.Marks
	look := func(i int) (done bool) {
		r := &reqs[i]
		if r.rank != rank || r.done() {
			return *r != Request{}
		}
		r.pending.Mark(i)
		return false
	}
	found := func(i int) (int, error) {
		if other := reqs[i].rank; other != nil && other != rank {
			return -1, errMixedRanks
		}
		marks.Latest = i
		return i, nil
	}
	for seen := 0; ; rank.Engine.Poll() {
		for i, ok := marks.NextDone(); ok; i, ok = marks.NextDone() {
			if i < len(reqs) && look(i) {
				return found(i)
			}
		}
		if seen >= len(reqs) {
			return -1, nil
		}
		for range searchStep {
			marks.Cursor, seen = marks.Cursor+1, seen+1
			if marks.Cursor >= len(reqs) {
				marks.Cursor = 0
			}
			if look(marks.Cursor) {
				return found(marks.Cursor)
			}
		}
		// A program often starts a new request in the place of the last one found.
		if marks.Latest < len(reqs) && look(marks.Latest) {
			return found(marks.Latest)
		}
	}
}
