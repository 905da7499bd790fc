package mpi

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Bcast copies the root's buf into that of every other rank.
func Bcast[T any](ctx context.Context, c *Comm, buf []T, root int) error {
	return c.run(ctx, bcast(new(coll.Operation), c, buf, root))
}

func bcast[T any](op *coll.Operation, c *Comm, buf []T, root int) *coll.Operation {
	describe(op, coll.KindBcast, nil, buf)
	op.Root, op.Len = root, len(buf)
	op.Check(c.checkRoot(root))
	return op
}

// Gather stores the ranks' equally long send buffers one after another in the root's recv.
// The other ranks' recv is ignored. The root's send may be its own part of recv.
func Gather[T any](ctx context.Context, c *Comm, send, recv []T, root int) error {
	return c.run(ctx, gather(new(coll.Operation), c, send, recv, root))
}

func gather[T any](op *coll.Operation, c *Comm, send, recv []T, root int) *coll.Operation {
	describe(op, coll.KindGather, send, recv)
	op.Root, op.Len = root, len(send)
	op.Check(c.checkRoot(root))
	if op.Misuse == nil && c.Rank() == root {
		op.Misuse = c.checkEach("recv", len(recv), len(send))
	}
	return op
}

// Gatherv is [Gather] for lengths that vary: rank i's send goes to the root's recv[i], which must be just as long.
func Gatherv[T any](ctx context.Context, c *Comm, send []T, recv [][]T, root int) error {
	return c.run(ctx, gatherv(new(coll.Operation), c, send, recv, root))
}

func gatherv[T any](op *coll.Operation, c *Comm, send []T, recv [][]T, root int) *coll.Operation {
	describe(op, coll.KindGatherv, send, nil)
	op.Root = root
	op.Check(c.checkRoot(root))
	if op.Misuse == nil && c.Rank() == root {
		op.Recvs, op.Misuse = raw.RowsOf(recv), checkBlocks(c, "recv", recv, "send", len(send))
	}
	return op
}

// Scatter cuts the root's send into equal parts and stores the i-th in rank i's recv.
// The other ranks' send is ignored. The root's recv may be its own part of send.
func Scatter[T any](ctx context.Context, c *Comm, send, recv []T, root int) error {
	return c.run(ctx, scatter(new(coll.Operation), c, send, recv, root))
}

func scatter[T any](op *coll.Operation, c *Comm, send, recv []T, root int) *coll.Operation {
	describe(op, coll.KindScatter, send, recv)
	op.Root, op.Len = root, len(recv)
	op.Check(c.checkRoot(root))
	if op.Misuse == nil && c.Rank() == root {
		op.Misuse = c.checkEach("send", len(send), len(recv))
	}
	return op
}

// Scatterv is [Scatter] for lengths that vary: the root's send[i] goes to rank i's recv, which must be just as long.
func Scatterv[T any](ctx context.Context, c *Comm, send [][]T, recv []T, root int) error {
	return c.run(ctx, scatterv(new(coll.Operation), c, send, recv, root))
}

func scatterv[T any](op *coll.Operation, c *Comm, send [][]T, recv []T, root int) *coll.Operation {
	describe(op, coll.KindScatterv, nil, recv)
	op.Root = root
	op.Check(c.checkRoot(root))
	if op.Misuse == nil && c.Rank() == root {
		op.Sends, op.Misuse = raw.RowsOf(send), checkBlocks(c, "send", send, "recv", len(recv))
	}
	return op
}

// Allgather stores the ranks' equally long send buffers one after another in every rank's recv.
// send may be the rank's own part of recv.
func Allgather[T any](ctx context.Context, c *Comm, send, recv []T) error {
	return c.run(ctx, allgather(new(coll.Operation), c, send, recv))
}

func allgather[T any](op *coll.Operation, c *Comm, send, recv []T) *coll.Operation {
	describe(op, coll.KindAllgather, send, recv)
	op.Len = len(send)
	op.Check(c.checkEach("recv", len(recv), len(send)))
	return op
}

// Allgatherv is [Allgather] for lengths that vary: rank i's send goes to every recv[i], which must be just as long.
func Allgatherv[T any](ctx context.Context, c *Comm, send []T, recv [][]T) error {
	return c.run(ctx, allgatherv(new(coll.Operation), c, send, recv))
}

func allgatherv[T any](op *coll.Operation, c *Comm, send []T, recv [][]T) *coll.Operation {
	describe(op, coll.KindAllgatherv, send, nil)
	op.Recvs, op.Len = raw.RowsOf(recv), digestLengths(recv)
	op.Check(checkBlocks(c, "recv", recv, "send", len(send)))
	return op
}

// Alltoall cuts send and recv into equal parts, one for each rank, and stores the j-th part
// of rank i's send in the i-th of rank j's recv. send and recv may be the same slice.
func Alltoall[T any](ctx context.Context, c *Comm, send, recv []T) error {
	return c.run(ctx, alltoall(new(coll.Operation), c, send, recv))
}

func alltoall[T any](op *coll.Operation, c *Comm, send, recv []T) *coll.Operation {
	describe(op, coll.KindAlltoall, send, recv)
	if op.Misuse == nil && len(send)%max(c.Size(), 1) != 0 {
		op.Misuse = fmt.Errorf("send has length %d, which %d ranks cannot share equally", len(send), c.Size())
	}
	op.Len = len(send)
	op.Check(checkResult(send, recv))
	return op
}

// Alltoallv is [Alltoall] for lengths that vary: rank i's send[j] goes to rank j's recv[i], which must be
// just as long. send[i] and recv[i] may be the same slice; any other overlap with a block of recv is an error.
func Alltoallv[T any](ctx context.Context, c *Comm, send, recv [][]T) error {
	return c.run(ctx, alltoallv(new(coll.Operation), c, send, recv))
}

func alltoallv[T any](op *coll.Operation, c *Comm, send, recv [][]T) *coll.Operation {
	describe[T](op, coll.KindAlltoallv, nil, nil)
	op.Sends, op.Recvs = raw.RowsOf(send), raw.RowsOf(recv)
	op.Check(c.checkEach("send", len(send), 1))
	op.Check(c.checkEach("recv", len(recv), 1))
	return op
}

// describe sets what every collective has, and checks the element type.
func describe[T any](op *coll.Operation, kind coll.Kind, send, recv []T) {
	op.Kind, op.Send, op.Recv = kind, raw.Bytes(send), raw.Bytes(recv)
	op.Type, op.Misuse = datatype.KeyOf[T]().Type()
}

// checkBlocks checks that parts has a block for every rank, and that this rank's is as long as the other argument.
func checkBlocks[T any](c *Comm, name string, parts [][]T, other string, length int) error {
	if err := c.checkEach(name, len(parts), 1); err != nil || !c.valid() {
		return err
	}
	if own := len(parts[c.Rank()]); own != length {
		return fmt.Errorf("%s[%d] has length %d, but %s has %d", name, c.Rank(), own, other, length)
	}
	return nil
}

func digestLengths[T any](parts [][]T) (digest int) {
	for _, part := range parts {
		digest = coll.Digest(digest, len(part))
	}
	return digest
}
