package client

import (
	"context"
	"errors"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
)

// TakeBack revokes all access to regions after the failure cause, when the worker and other ranks may still be using
// them. It waits for at most amrdma.RevokeTimeout, and returns cause, joined with btl.ErrMemoryInUse if that was not
// enough.
//
// Revoking a key does not stop a worker that maps a region or that lives in this rank. In those cases TakeBack also
// waits for released, which is done once the worker has stopped using the regions.
func (p *Port) TakeBack(cause error, regions []*bml.Region, released *progress.Counter, mapped bool) error {
	const others progress.Label = "other processes to let go of some memory"
	ctx, cancel := context.WithTimeout(context.Background(), amrdma.RevokeTimeout)
	defer cancel()
	revoked := new(progress.Counter)
	for _, r := range regions {
		revoked.Add(1)
		r.Revoke(revoked.Complete)
	}
	var err error
	if len(regions) > 0 && (mapped || p.Worker == p.process.Self) {
		err = p.process.Engine.Await(ctx, released, others)
	}
	err = errors.Join(err, p.process.Engine.Await(context.Background(), revoked, others), revoked.TakeErr())
	if err != nil || errors.Is(released.TakeErr(), btl.ErrMemoryInUse) {
		return WithMemoryInUse(cause)
	}
	return cause
}

// WithMemoryInUse joins btl.ErrMemoryInUse to cause, unless cause already says so.
func WithMemoryInUse(cause error) error {
	if errors.Is(cause, btl.ErrMemoryInUse) {
		return cause
	}
	return errors.Join(cause, btl.ErrMemoryInUse)
}

// awaitRelease waits until the worker has let go of some regions, and takes them back if that fails.
func (p *Port) awaitRelease(ctx context.Context, released *progress.Counter, regions []*bml.Region) error {
	err := p.await(ctx, released)
	if err == nil {
		return nil
	}
	mapped := slices.ContainsFunc(regions, func(r *bml.Region) bool { return r.Memory.File != nil })
	return p.TakeBack(err, regions, released, mapped)
}
