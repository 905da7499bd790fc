package osc

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/raw"
)

// A LockMode says whom a lock keeps out.
type LockMode uint8

const (
	// Exclusive keeps out every other holder.
	Exclusive LockMode = iota + 1
	// Shared keeps out exclusive holders only.
	Shared
)

// Lock waits for the lock on a rank's part of the window. It excludes other holders, not
// operations: those need no lock. Requests are granted in their order of arrival, so none starves.
//
// As with a sync.RWMutex, goroutines of one rank exclude each other, any of them may unlock, and
// locking twice can deadlock. After an error the lock is not held. A rank that dies loses its locks.
func (w *Window[T]) Lock(ctx context.Context, rank int, mode LockMode) error {
	if mode != Exclusive && mode != Shared {
		return rankError("Lock on", rank, fmt.Errorf("lock mode %d is neither Exclusive nor Shared", mode))
	}
	return rankError("Lock on", rank, w.inner().Lock(ctx, rank, mode == Shared))
}

// Unlock is Flush, and then gives up the lock on that rank whatever the error.
// If ctx ends first, the lock passes on once this rank's updates have been applied.
func (w *Window[T]) Unlock(ctx context.Context, rank int) error {
	return rankError("Unlock on", rank, fullErrors(w.inner().Unlock(ctx, rank)))
}

// LockAll takes a shared lock on every rank, in rank order. It is not collective. After an error it has taken none.
func (w *Window[T]) LockAll(ctx context.Context) error {
	return opError("LockAll", w.inner().LockAll(ctx))
}

// UnlockAll is Unlock for the locks that LockAll took.
func (w *Window[T]) UnlockAll(ctx context.Context) error {
	return opError("UnlockAll", fullErrors(w.inner().UnlockAll(ctx)))
}

// Post tells the origins, without waiting, that this rank's part is ready for them. Wait must follow.
//
// Post, Start, Complete and Wait are a Fence among neighbours only. In their lists
// of ranks, mpi.NoRank and repeats are ignored. One that is cancelled may be called again.
func (w *Window[T]) Post(ctx context.Context, origins ...int) error {
	return opError("Post", w.inner().Post(ctx, origins))
}

// Start waits until each of the targets has called Post with this rank. Complete must follow.
func (w *Window[T]) Start(ctx context.Context, targets ...int) error {
	return opError("Start", w.inner().Start(ctx, targets))
}

// Complete flushes to the targets given to Start and then tells them, which it does even after a *FullError.
func (w *Window[T]) Complete(ctx context.Context) error {
	return opError("Complete", fullErrors(w.inner().Complete(ctx)))
}

// Wait waits until each of the origins given to Post has called Complete. Their updates are then in Local.
func (w *Window[T]) Wait(ctx context.Context) error {
	return opError("Wait", w.inner().Wait(ctx))
}

// PutNotify is Put and Flush, and then leaves the target a notification with a tag, which
// must not be negative. It notifies even after a *FullError.
func (w *Window[T]) PutNotify(ctx context.Context, src []T, rank, off, tag int) error {
	return rankError("PutNotify to", rank, fullErrors(w.inner().PutNotify(ctx, raw.Bytes(src), len(src), rank, off, tag)))
}

// WaitNotify takes one notification, matching as mpi.Recv does: src may be mpi.AnySource, and tag mpi.AnyTag.
// All that the sender issued to this rank before is then in Local. Count is the number of elements that it put.
func (w *Window[T]) WaitNotify(ctx context.Context, src, tag int) (mpi.Status, error) {
	n, err := w.inner().WaitNotify(ctx, src, tag)
	status := mpi.Status{Source: n.Source, Tag: n.Tag, Count: n.Count}
	if src == mpi.AnySource {
		return status, opError("WaitNotify from any rank", err)
	}
	return status, rankError("WaitNotify from", src, err)
}
