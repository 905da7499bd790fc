package main

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/gorun-hpc/mpi"
)

// Message tags.
const (
	tagPiece = iota
	tagDone
)

// A piece stands for the words of a file that begin in [start, end).
type piece struct {
	start, end int64
	path       string
}

// toEOF ends a file's last piece, so that nothing depends on the size that the system reports.
const toEOF = math.MaxInt64

func (p piece) encode() []byte {
	b := binary.LittleEndian.AppendUint64(nil, uint64(p.start))
	b = binary.LittleEndian.AppendUint64(b, uint64(p.end))
	return append(b, p.path...)
}

func decodePiece(b []byte) piece {
	return piece{int64(binary.LittleEndian.Uint64(b)), int64(binary.LittleEndian.Uint64(b[8:])), string(b[16:])}
}

// deal runs on rank 0, and sends each piece to the rank that has been given the fewest bytes.
func deal(ctx context.Context, world *mpi.Comm, in input) error {
	given := make([]int64, world.Size())
	err := in.walk(func(path string, size int64) error {
		if size == 0 { // perhaps a pipe, which only this process can read
			return mpi.Send(ctx, world, piece{0, toEOF, path}.encode(), 0, tagPiece)
		}
		for start := int64(0); start < size; start += in.pieceSize {
			p := piece{start, start + in.pieceSize, path}
			if p.end >= size {
				p.end = toEOF
			}
			rank := slices.Index(given, slices.Min(given))
			given[rank] += min(p.end, size) - start
			if err := mpi.Send(ctx, world, p.encode(), rank, tagPiece); err != nil {
				return err
			}
		}
		return nil
	})
	for rank := 0; rank < world.Size() && err == nil; rank++ {
		err = mpi.Send[byte](ctx, world, nil, rank, tagDone)
	}
	return err
}

// take calls read for each piece that deal sends to this rank.
func take(ctx context.Context, world *mpi.Comm, read func(piece) error) error {
	buf := make([]byte, 8<<10) // more than any path that can be opened
	for {
		status, err := mpi.Recv(ctx, world, buf, 0, mpi.AnyTag)
		if err != nil || status.Tag == tagDone {
			return err
		}
		if err := read(decodePiece(buf[:status.Count])); err != nil {
			return err
		}
	}
}
