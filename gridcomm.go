package mpi

import (
	"context"

	"github.com/gorun-hpc/mpi/dpu"
)

// A Grid declares the methods of its Comm itself, because promoted methods would panic on a nil *Grid.

func (g *Grid) comm() *Comm {
	if g == nil {
		return nil
	}
	return g.Comm
}

// Rank is [Comm.Rank].
func (g *Grid) Rank() int { return g.comm().Rank() }

// Size is [Comm.Size].
func (g *Grid) Size() int { return g.comm().Size() }

// Self is [Comm.Self].
func (g *Grid) Self() *Comm { return g.comm().Self() }

// Barrier is [Comm.Barrier].
func (g *Grid) Barrier(ctx context.Context) error { return g.comm().Barrier(ctx) }

// Ibarrier is [Comm.Ibarrier].
func (g *Grid) Ibarrier() Request { return g.comm().Ibarrier() }

// Close is [Comm.Close].
func (g *Grid) Close(ctx context.Context) error { return g.comm().Close(ctx) }

// Split is [Comm.Split].
func (g *Grid) Split(ctx context.Context, color, key int) (*Comm, error) {
	return g.comm().Split(ctx, color, key)
}

// Dup is [Comm.Dup].
func (g *Grid) Dup(ctx context.Context) (*Comm, error) { return g.comm().Dup(ctx) }

// SplitByHost is [Comm.SplitByHost].
func (g *Grid) SplitByHost(ctx context.Context) (*Comm, error) { return g.comm().SplitByHost(ctx) }

// Shrink is [Comm.Shrink].
func (g *Grid) Shrink(ctx context.Context) (*Comm, error) { return g.comm().Shrink(ctx) }

// Worker is [Comm.Worker].
func (g *Grid) Worker(ctx context.Context) (*dpu.Worker, error) { return g.comm().Worker(ctx) }

// SetCodec is [Comm.SetCodec].
func (g *Grid) SetCodec(codec Codec) { g.comm().SetCodec(codec) }

// Abort is [Comm.Abort].
func (g *Grid) Abort(code int, cause error) { g.comm().Abort(code, cause) }
