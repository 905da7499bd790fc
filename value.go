package mpi

import (
	"context"
	"fmt"
	"reflect"

	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// SendValue is a [Send] of one value of any type that c's [Codec] can encode.
func SendValue[T any](ctx context.Context, c *Comm, v T, dst, tag int) error {
	if dst == NoRank {
		return nil
	}
	data, err := encode(c, v)
	if err == nil {
		err = c.send(ctx, data, datatype.KeyOf[byte](), dst, tag, standardSend)
	}
	return peerError("SendValue to", dst, err)
}

// RecvValue receives what [SendValue] has sent. The status counts the bytes of its encoding.
// A message that cannot be decoded is used up all the same.
func RecvValue[T any](ctx context.Context, c *Comm, src, tag int) (v T, status Status, err error) {
	data, status, err := recvAlloc[byte](ctx, c, src, tag)
	if err == nil && src != NoRank {
		v, err = decode[T](c, data)
	}
	return v, status, peerError("RecvValue from", src, err)
}

// BcastValue returns the root's v on every rank. The other ranks' v is ignored.
func BcastValue[T any](ctx context.Context, c *Comm, v T, root int) (T, error) {
	var data []byte
	err := c.checkRoot(root)
	if err == nil && c.Rank() == root {
		data, err = encode(c, v)
	}
	sig := coll.Signature{Kind: coll.KindBcastValue, Root: root}
	err = c.collective(ctx, &sig, err, func(call *coll.Call) { data = coll.BcastBlob(call, data, root) })
	if err != nil || c.Rank() == root {
		return v, err
	}
	v, err = decode[T](c, data)
	return v, wrap.Op(sig.String(), err)
}

// GatherValue returns every rank's v, in rank order, at the root, and nil elsewhere.
func GatherValue[T any](ctx context.Context, c *Comm, v T, root int) ([]T, error) {
	data, err := encode(c, v)
	sig := coll.Signature{Kind: coll.KindGatherValue, Root: root}
	return collectValues[T](ctx, c, &sig, first(err, c.checkRoot(root)), func(call *coll.Call) [][]byte {
		return coll.GatherBlobs(call, data, root)
	})
}

// ScatterValue returns the root's values[i] on rank i. The other ranks' values are ignored.
func ScatterValue[T any](ctx context.Context, c *Comm, values []T, root int) (v T, err error) {
	var blobs [][]byte
	err = c.checkRoot(root)
	if err == nil && c.Rank() == root {
		blobs, err = encodeEach(c, values)
	}
	sig := coll.Signature{Kind: coll.KindScatterValue, Root: root}
	mine, err := collectValues[T](ctx, c, &sig, err, func(call *coll.Call) [][]byte {
		return [][]byte{coll.ScatterBlobs(call, blobs, root)}
	})
	if err != nil {
		return v, err
	}
	return mine[0], nil
}

// AllgatherValue returns every rank's v, in rank order.
func AllgatherValue[T any](ctx context.Context, c *Comm, v T) ([]T, error) {
	data, err := encode(c, v)
	return collectValues[T](ctx, c, &coll.Signature{Kind: coll.KindAllgatherValue}, err, func(call *coll.Call) [][]byte {
		return coll.Exchange(call, data)
	})
}

// AlltoallValue sends values[i] to rank i, and returns what each rank has sent to this one.
func AlltoallValue[T any](ctx context.Context, c *Comm, values []T) ([]T, error) {
	blobs, err := encodeEach(c, values)
	return collectValues[T](ctx, c, &coll.Signature{Kind: coll.KindAlltoallValue}, err, func(call *coll.Call) [][]byte {
		return coll.AlltoallBlobs(call, blobs)
	})
}

// collectValues runs a collective and decodes the blobs that it yields.
func collectValues[T any](ctx context.Context, c *Comm, sig *coll.Signature, misuse error, run func(*coll.Call) [][]byte) ([]T, error) {
	var blobs [][]byte
	err := c.collective(ctx, sig, misuse, func(call *coll.Call) { blobs = run(call) })
	if err != nil || blobs == nil {
		return nil, err
	}
	values := make([]T, len(blobs))
	for i, blob := range blobs {
		values[i], err = decode[T](c, blob)
		if err != nil {
			return nil, wrap.Op(sig.String(), err)
		}
	}
	return values, nil
}

func encode[T any](c *Comm, v T) ([]byte, error) {
	data, err := c.codecOrGob().Marshal(&v)
	if err != nil {
		return nil, fmt.Errorf("encode %v: %w", reflect.TypeFor[T](), err)
	}
	return data, nil
}

// encodeEach encodes one value for each rank.
func encodeEach[T any](c *Comm, values []T) ([][]byte, error) {
	blobs, err := make([][]byte, len(values)), c.checkEach("values", len(values), 1)
	err = first(err, stage.Refuse(raw.Bytes(values)))
	for i := 0; err == nil && i < len(values); i++ {
		blobs[i], err = encode(c, values[i])
	}
	return blobs, err
}

func decode[T any](c *Comm, data []byte) (v T, err error) {
	err = c.codecOrGob().Unmarshal(data, &v)
	if err != nil {
		err = fmt.Errorf("decode %v: %w", reflect.TypeFor[T](), err)
	}
	return v, err
}
