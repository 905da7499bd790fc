package mpi

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/pml"
)

// Probe waits for a message that [Recv] would take, and describes it, counting elements of type T, but leaves
// it to be received. Another goroutine may receive it first; [RecvAlloc] has no such gap.
// If the message has another type, the error is [ErrType], with its source and tag. Probe[byte] takes any type.
func Probe[T any](ctx context.Context, c *Comm, src, tag int) (Status, error) {
	t, err := datatype.Of[T]()
	if err != nil || src == NoRank {
		return noStatus, peerError("Probe from", src, err)
	}
	peer, pattern, err := c.origin(t, src, tag)
	var s pml.Status
	err = first(err, progress.Err(ctx))
	if err == nil {
		rank := c.core().Owner()
		rank.Engine.Lock()
		s, err = c.core().Messages().Probe(ctx, peer, pattern)
		rank.Engine.Unlock()
	}
	status, err := statusOf(s, t.Size, err)
	return status, peerError("Probe from", src, err)
}

// Iprobe is a [Probe] that does not wait, and reports whether there is such a message.
func Iprobe[T any](c *Comm, src, tag int) (status Status, found bool, err error) {
	t, err := datatype.Of[T]()
	if err != nil || src == NoRank {
		return noStatus, err == nil, peerError("Iprobe from", src, err)
	}
	peer, pattern, err := c.origin(t, src, tag)
	var s pml.Status
	if err == nil {
		rank := c.core().Owner()
		rank.Engine.Lock()
		rank.Engine.Poll()
		s, found, err = c.core().Messages().Peek(peer, pattern)
		rank.Engine.Unlock()
	}
	status, err = statusOf(s, t.Size, err)
	return status, found, peerError("Iprobe from", src, err)
}

// RecvAlloc is a [Recv] into a new slice that is just as long as the message.
func RecvAlloc[T any](ctx context.Context, c *Comm, src, tag int) ([]T, Status, error) {
	buf, status, err := recvAlloc[T](ctx, c, src, tag)
	return buf, status, peerError("RecvAlloc from", src, err)
}

func recvAlloc[T any](ctx context.Context, c *Comm, src, tag int) ([]T, Status, error) {
	t, err := datatype.Of[T]()
	if err != nil || src == NoRank {
		return nil, noStatus, err
	}
	peer, pattern, err := c.origin(t, src, tag)
	err = first(err, progress.Err(ctx))
	if err != nil {
		return nil, Status{}, err
	}
	var buf []T
	rank := c.core().Owner()
	rank.Engine.Lock()
	r := c.core().Messages().ReceiveInto(peer, pattern, func(size int) []byte {
		buf = make([]T, (size+t.Size-1)/t.Size)
		return raw.Bytes(buf)
	})
	s, err := r.Wait(ctx, r.Generation())
	rank.Engine.Unlock()
	status, err := statusOf(s, t.Size, err)
	return buf[:status.Count], status, err
}
