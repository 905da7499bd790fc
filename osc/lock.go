package osc

import (
	"context"
	"fmt"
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
		return wrap.Rank("Lock on", rank, fmt.Errorf("lock mode %d is neither Exclusive nor Shared", mode))
	}
	return wrap.Rank("Lock on", rank, w.inner().Lock(ctx, rank, mode == Shared))
}

// Unlock is Flush, and then gives up the lock on that rank whatever the error.
// If ctx ends first, the lock passes on once this rank's updates have been applied.
func (w *Window[T]) Unlock(ctx context.Context, rank int) error {
	return wrap.Rank("Unlock on", rank, fullErrors(w.inner().Unlock(ctx, rank)))
}

// LockAll takes a shared lock on every rank, in rank order. It is not collective. After an error it has taken none.
func (w *Window[T]) LockAll(ctx context.Context) error {
	return wrap.Op("LockAll", w.inner().LockAll(ctx))
}

// UnlockAll is Unlock for the locks that LockAll took.
func (w *Window[T]) UnlockAll(ctx context.Context) error {
	return wrap.Op("UnlockAll", fullErrors(w.inner().UnlockAll(ctx)))
}
