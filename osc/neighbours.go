package osc

import "context"

// Post tells the origins, without waiting, that this rank's part is ready for them. Wait must follow.
//
// Post, Start, Complete and Wait synchronise as a Fence does, but only among the ranks that they name. In their lists
// of ranks, mpi.NoRank and repeats are ignored. A call that was cancelled may be made again.
func (w *Window[T]) Post(ctx context.Context, origins ...int) error {
	return wrap.Op("Post", w.inner().Post(ctx, origins))
}

// Start waits until each of the targets has called Post with this rank. Complete must follow.
func (w *Window[T]) Start(ctx context.Context, targets ...int) error {
	return wrap.Op("Start", w.inner().Start(ctx, targets))
}

// Complete flushes to the targets given to Start and then tells them. Unless ctx has ended it does so even after
// an error, and Wait then fails on a target whose updates were lost.
func (w *Window[T]) Complete(ctx context.Context) error {
	return wrap.Op("Complete", fullErrors(w.inner().Complete(ctx)))
}

// Wait waits until each of the origins given to Post has called Complete. Their updates are then in Local.
// Like Start, it fails if a rank that it waits for has died, has begun to close the window, or has finished.
func (w *Window[T]) Wait(ctx context.Context) error {
	return wrap.Op("Wait", w.inner().Wait(ctx))
}
