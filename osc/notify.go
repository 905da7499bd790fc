package osc

import (
	"context"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// PutNotify is Put and Flush, and then leaves the target a notification with a tag, which
// must not be negative. It notifies even after a *FullError.
func (w *Window[T]) PutNotify(ctx context.Context, src []T, rank, off, tag int) error {
	return wrap.Rank("PutNotify to", rank, fullErrors(w.inner().PutNotify(ctx, raw.Bytes(src), len(src), rank, off, tag)))
}

// WaitNotify takes one notification, matching as mpi.Recv does: src may be mpi.AnySource, and tag mpi.AnyTag.
// All that the sender issued to this rank before is then in Local. Count is the number of elements that it put.
func (w *Window[T]) WaitNotify(ctx context.Context, src, tag int) (mpi.Status, error) {
	n, err := w.inner().WaitNotify(ctx, src, tag)
	status := mpi.Status{Source: n.Source, Tag: n.Tag, Count: n.Count}
	if src == mpi.AnySource {
		return status, wrap.Op("WaitNotify from any rank", err)
	}
	return status, wrap.Rank("WaitNotify from", src, err)
}
