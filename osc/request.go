package osc

import (
	"context"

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
func (r Request) Wait(ctx context.Context) error {
	if r.err == nil {
		r.err = r.inner.Wait(ctx)
	}
	return wrap.Rank(r.op, r.rank, r.err)
}

// Test reports, without waiting, whether the operation has finished. Wait must still follow, and then returns at once.
func (r Request) Test() bool { return r.inner.Done() }

// WaitAll waits for every request, even after one has failed, and returns the first error.
func WaitAll(ctx context.Context, reqs ...Request) error {
	var first error
	for _, r := range reqs {
		if err := r.Wait(ctx); first == nil {
			first = err
		}
	}
	return first
}
