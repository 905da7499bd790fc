package mpi

import (
	"context"
	"errors"

	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/pml"
)

const (
	sendHalf = "Sendrecv to"
	recvHalf = "Sendrecv from"
)

var errSendFailed = errors.New("the send has failed")

// Sendrecv does a [Send] and a [Recv] at once, so that ranks that all send and
// receive, as round a ring, cannot deadlock. If send and recv overlap, it sends a copy in host memory.
//
// One half can succeed although the other fails: the error names the half, and the
// status has the source NoRank unless a message was received.
func Sendrecv[T any](ctx context.Context, c *Comm, send []T, dst, sendTag int, recv []T, src, recvTag int) (Status, error) {
	t, err := datatype.Of[T]()
	if err != nil {
		return noStatus, wrap.Op("Sendrecv", err)
	}
	out, in := raw.Bytes(send), raw.Bytes(recv)
	if src == NoRank {
		return noStatus, peerError(sendHalf, dst, c.send(ctx, out, datatype.KeyOf[T](), dst, sendTag, standardSend))
	}
	var spoiled error
	if dst != NoRank && raw.Overlap(out, in) {
		spare := pool.NewBuffer(len(out))
		defer spare.Free()
		if spoiled = device.Copy(spare.Bytes, out); spoiled == nil {
			out = spare.Bytes
		}
	}
	return c.sendrecv(ctx, out, spoiled, dst, sendTag, in, t, src, recvTag)
}

// sendrecv fails the send, at both ends, with spoiled if that is not nil.
func (c *Comm) sendrecv(ctx context.Context, out []byte, spoiled error, dst, sendTag int, in []byte, t *datatype.Type, src, recvTag int) (Status, error) {
	to, err := c.destination(dst, sendTag)
	if err != nil && dst != NoRank {
		return noStatus, peerError(sendHalf, dst, err)
	}
	from, pattern, err := c.origin(t, src, recvTag)
	err = first(err, progress.Err(ctx))
	if err != nil {
		return noStatus, peerError(recvHalf, src, err)
	}
	rank := c.core().Owner()
	rank.Engine.Lock()
	defer rank.Engine.Unlock()
	receiving := c.core().Messages().Receive(from, pattern, in)
	var sendErr error
	if dst != NoRank {
		var sending *pml.Request
		if e := c.envelope(t.Scalars, sendTag); spoiled == nil {
			sending, sendErr = c.core().Messages().Send(to, e, out)
		} else {
			sending, sendErr = c.core().Messages().SendSpoiled(to, e, out, spoiled)
		}
		if sending != nil {
			_, sendErr = sending.Wait(ctx, sending.Generation())
		}
		rank.Engine.Push()
	}
	if sendErr != nil {
		receiving.Cancel(errSendFailed)
	}
	s, recvErr := receiving.Wait(ctx, receiving.Generation())
	status, err := statusOf(s, t.Size, recvErr)
	if recvErr != nil && !errors.Is(recvErr, ErrTruncated) && !errors.Is(recvErr, ErrType) {
		status = noStatus
	}
	if errors.Is(err, errSendFailed) {
		err = nil
	}
	return status, errors.Join(peerError(sendHalf, dst, sendErr), peerError(recvHalf, src, err))
}
