package osc

import (
	"context"
	"fmt"
	"sync"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/osc/internal/window"
)

// A Request is a put, get, gather or call in progress. It is a small value, to be waited for once. The zero Request has finished.
//
// A flush also finishes the requests to its target, and fails if one of them has failed. An error that kept a request
// from starting is reported only by Wait.
type Request struct {
	inner window.Request
	err   error
	op    string
	rank  int
}

// Iput starts a Put. src must stay unchanged until the request has finished; the target has the data after a flush.
func (w *Window[T]) Iput(src []T, rank, off int) Request {
	r, err := w.inner().StartPut(raw.Bytes(src), len(src), rank, off)
	return Request{r, err, "Iput to", rank}
}

// Iget starts a Get. dst must be left alone until the request has finished.
func (w *Window[T]) Iget(dst []T, rank, off int) Request {
	r, err := w.inner().StartGet(raw.Bytes(dst), len(dst), rank, off)
	return Request{r, err, "Iget from", rank}
}

// Igather starts a Gather. dst and offs must be left alone until the request has finished.
// Among this rank's atomic operations it has the place of this call, not that of Wait.
func (w *Window[T]) Igather(dst []T, rank int, offs []int) Request {
	r, err := w.inner().StartGather(raw.Bytes(dst), len(dst), rank, offs)
	return Request{r, err, "Igather from", rank}
}

// Wait waits for the operation and returns its result. Even if ctx ends, the buffer is not touched afterwards.
func (r Request) Wait(ctx context.Context) error { return r.wait(ctx, nil) }

func (r Request) wait(ctx context.Context, all func() fmt.Stringer) error {
	if r.err == nil {
		r.err = r.inner.Wait(ctx, all)
	}
	return wrap.Rank(r.op, r.rank, r.err)
}

// Test reports, without waiting, whether the operation has finished. Wait must still follow, and then returns at once.
func (r Request) Test() bool { return r.inner.Done() }

// WaitAll waits for every request, even after one has failed, and returns the first error.
func WaitAll(ctx context.Context, reqs ...Request) error {
	var first error
	var set *waitSet
	for _, r := range reqs {
		err := r.wait(ctx, func() fmt.Stringer {
			if set == nil {
				set = waitSets.Get().(*waitSet)
				set.reqs = append(set.reqs, reqs...)
			}
			set.awaited = r.inner
			return set
		})
		if first == nil {
			first = err
		}
	}
	if set != nil {
		clear(set.reqs)
		*set = waitSet{reqs: set.reqs[:0]}
		waitSets.Put(set)
	}
	return first
}

// A waitSet describes a WaitAll that sleeps. It has a copy of the requests, so that the caller's slice does not escape to
// the heap.
type waitSet struct {
	reqs    []Request
	awaited window.Request
}

var waitSets = sync.Pool{New: func() any { return new(waitSet) }}

func (s *waitSet) String() string {
	return rank.ListRequests("all", len(s.reqs), func(i int) fmt.Stringer {
		r := s.reqs[i]
		if target := r.inner.Pending(s.awaited); target != nil {
			return progress.Label(fmt.Sprintf("%s rank %d, %v", r.op, r.rank, target))
		}
		return nil
	})
}
