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
	t, err := datatype.Of[T]()
	sig := coll.Signature{Kind: coll.KindBcast, Type: t, Root: root, Len: len(buf)}
	return c.collective(ctx, &sig, first(err, c.checkRoot(root)), func(call *coll.Call) {
		coll.Bcast(call, raw.Bytes(buf), root)
	})
}

// Gather stores the ranks' equally long send buffers one after another in the root's recv.
// The other ranks' recv is ignored. The root's send may be its own part of recv.
func Gather[T any](ctx context.Context, c *Comm, send, recv []T, root int) error {
	t, err := datatype.Of[T]()
	err = first(err, c.checkRoot(root))
	if err == nil && c.Rank() == root {
		err = c.checkEach("recv", len(recv), len(send))
	}
	sig := coll.Signature{Kind: coll.KindGather, Type: t, Root: root, Len: len(send)}
	return c.collective(ctx, &sig, err, func(call *coll.Call) { coll.Gather(call, raw.Bytes(send), raw.Bytes(recv), root) })
}

// Gatherv is [Gather] for lengths that vary: rank i's send goes to the root's recv[i], which must be just as long.
func Gatherv[T any](ctx context.Context, c *Comm, send []T, recv [][]T, root int) error {
	t, err := datatype.Of[T]()
	err = first(err, c.checkRoot(root))
	if err == nil && c.Rank() == root {
		err = first(checkBlocks(c, "recv", recv, "send", len(send)), checkApart(nil, recv))
	}
	sig := coll.Signature{Kind: coll.KindGatherv, Type: t, Root: root}
	return c.collective(ctx, &sig, err, func(call *coll.Call) { coll.Gatherv(call, raw.Bytes(send), blocks(recv), root) })
}

// Scatter cuts the root's send into equal parts and stores the i-th in rank i's recv.
// The other ranks' send is ignored. The root's recv may be its own part of send.
func Scatter[T any](ctx context.Context, c *Comm, send, recv []T, root int) error {
	t, err := datatype.Of[T]()
	err = first(err, c.checkRoot(root))
	if err == nil && c.Rank() == root {
		err = c.checkEach("send", len(send), len(recv))
	}
	sig := coll.Signature{Kind: coll.KindScatter, Type: t, Root: root, Len: len(recv)}
	return c.collective(ctx, &sig, err, func(call *coll.Call) { coll.Scatter(call, raw.Bytes(send), raw.Bytes(recv), root) })
}

// Scatterv is [Scatter] for lengths that vary: the root's send[i] goes to rank i's recv, which must be just as long.
func Scatterv[T any](ctx context.Context, c *Comm, send [][]T, recv []T, root int) error {
	t, err := datatype.Of[T]()
	err = first(err, c.checkRoot(root))
	if err == nil && c.Rank() == root {
		err = checkBlocks(c, "send", send, "recv", len(recv))
	}
	sig := coll.Signature{Kind: coll.KindScatterv, Type: t, Root: root}
	return c.collective(ctx, &sig, err, func(call *coll.Call) { coll.Scatterv(call, blocks(send), raw.Bytes(recv), root) })
}

// Allgather stores the ranks' equally long send buffers one after another in every rank's recv.
// send may be the rank's own part of recv.
func Allgather[T any](ctx context.Context, c *Comm, send, recv []T) error {
	t, err := datatype.Of[T]()
	sig := coll.Signature{Kind: coll.KindAllgather, Type: t, Len: len(send)}
	return c.collective(ctx, &sig, first(err, c.checkEach("recv", len(recv), len(send))), func(call *coll.Call) {
		coll.Allgather(call, raw.Bytes(send), equalBlocks(recv, len(send)))
	})
}

// Allgatherv is [Allgather] for lengths that vary: rank i's send goes to every recv[i], which must be just as long.
func Allgatherv[T any](ctx context.Context, c *Comm, send []T, recv [][]T) error {
	t, err := datatype.Of[T]()
	sig := coll.Signature{Kind: coll.KindAllgatherv, Type: t, Len: digestLengths(recv)}
	err = first(err, checkBlocks(c, "recv", recv, "send", len(send)), checkApart(nil, recv))
	return c.collective(ctx, &sig, err, func(call *coll.Call) {
		coll.Allgather(call, raw.Bytes(send), blocks(recv))
	})
}

// Alltoall cuts send and recv into equal parts, one for each rank, and stores the j-th part
// of rank i's send in the i-th of rank j's recv. send and recv may be the same slice.
func Alltoall[T any](ctx context.Context, c *Comm, send, recv []T) error {
	t, err := datatype.Of[T]()
	if err == nil && len(send)%max(c.Size(), 1) != 0 {
		err = fmt.Errorf("send has length %d, which %d ranks cannot share equally", len(send), c.Size())
	}
	err = first(err, checkLen("recv", len(recv), len(send)), checkOverlap(send, recv, send))
	sig := coll.Signature{Kind: coll.KindAlltoall, Type: t, Len: len(send)}
	return c.collective(ctx, &sig, err, func(call *coll.Call) { coll.Alltoall(call, raw.Bytes(send), raw.Bytes(recv)) })
}

// Alltoallv is [Alltoall] for lengths that vary: rank i's send[j] goes to rank j's recv[i], which must be
// just as long. send[i] and recv[i] may be the same slice; any other overlap with a block of recv is an error.
func Alltoallv[T any](ctx context.Context, c *Comm, send, recv [][]T) error {
	t, err := datatype.Of[T]()
	err = first(err, c.checkEach("send", len(send), 1), c.checkEach("recv", len(recv), 1), checkApart(send, recv))
	sig := coll.Signature{Kind: coll.KindAlltoallv, Type: t}
	return c.collective(ctx, &sig, err, func(call *coll.Call) { coll.Alltoallv(call, blocks(send), blocks(recv)) })
}

func blocks[T any](parts [][]T) coll.Blocks {
	return func(rank int) []byte { return raw.Bytes(parts[rank]) }
}

func equalBlocks[T any](all []T, each int) coll.Blocks {
	return func(rank int) []byte { return raw.Bytes(all[rank*each:][:each]) }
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
