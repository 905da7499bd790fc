package window

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/pml"
)

// A notification is an ordinary message on the window's private communicator. It has the caller's tag, and its body is
// one int: the number of elements put.

// anySource and anyTag are those of package mpi.
const (
	anySource = -2
	anyTag    = -1
)

// A Notification says who put how many elements.
type Notification struct {
	Source, Tag, Count int
}

func badTag(tag int) error { return fmt.Errorf("tag %d is negative", tag) }

// PutNotify puts, flushes, and then sends a notification.
func (w *Window) PutNotify(ctx context.Context, src []byte, n, rank, off, tag int) ([]Drop, error) {
	if tag < 0 {
		return nil, badTag(tag)
	}
	if err := w.Put(ctx, src, n, rank, off); err != nil || rank == noRank {
		return nil, err
	}
	drops, err := w.Flush(ctx, rank)
	if err != nil {
		return drops, err
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	envelope := pml.Envelope{Source: int32(w.comm.Rank()), Tag: uint64(tag)}
	count := w.counts.Get()
	defer w.counts.Put(count)
	*count = n
	r, err := w.comm.Messages().Send(w.comm.Members()[rank], envelope, raw.BytesOf(count))
	w.rank.Engine.Push()
	if r != nil {
		_, err = r.Wait(ctx, r.Generation())
	}
	return drops, err
}

// WaitNotify takes the oldest notification from a rank with a tag. Either may be the wildcard.
func (w *Window) WaitNotify(ctx context.Context, source, tag int) (Notification, error) {
	if w == nil {
		return Notification{}, errNil
	}
	if source == noRank {
		return Notification{Source: noRank, Tag: anyTag}, nil
	}
	peer, pattern, err := w.pattern(source, tag)
	err = cmp.Or(err, progress.Err(ctx))
	if err != nil {
		return Notification{}, err
	}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	count := w.counts.Get()
	defer w.counts.Put(count)
	r := w.comm.Messages().Receive(peer, pattern, raw.BytesOf(count))
	status, err := r.Wait(ctx, r.Generation())
	if err != nil {
		return Notification{}, err
	}
	return Notification{int(status.Source), int(status.Tag), *count}, nil
}

func (w *Window) pattern(source, tag int) (peer btl.PeerID, p pml.Pattern, err error) {
	p = pml.Pattern{Source: int32(source), Tag: uint64(tag)}
	if tag == anyTag {
		p.Tag, p.Ignore = 0, math.MaxUint64
	} else if tag < 0 {
		return 0, p, badTag(tag)
	}
	if source == anySource {
		p.Source = pml.AnySource
		return pml.NoPeer, p, nil
	}
	peer, err = w.comm.Member(source)
	return peer, p, err
}
