package dpu

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A Worker is a rank's connection to its own DPU worker, and through that to the workers of a communicator's other
// ranks. It comes from mpi's Comm.Worker, and must not be copied.
type Worker domain

// domain keeps an internal type out of Worker's declaration. Package mpi converts a *client.Domain to a *Worker.
type domain client.Domain

// locked calls f under the rank's lock.
func (w *Worker) locked(f func(*client.Domain) error) error {
	d := (*client.Domain)(w)
	if d == nil || d.Process() == nil {
		return errNil
	}
	d.Process().Engine.Lock()
	defer d.Process().Engine.Unlock()
	return f(d)
}

// withBytes checks the element type and the kind of memory, and calls f with buf's memory under the rank's lock.
func withBytes[T any](w *Worker, buf []T, f func(*client.Domain, []byte) error) error {
	if _, err := datatype.Of[T](); err != nil {
		return err
	}
	if err := stage.Refuse(raw.Bytes(buf)); err != nil {
		return err
	}
	return w.locked(func(d *client.Domain) error { return f(d, raw.Bytes(buf)) })
}

// Address returns where initiators that are not ranks find this rank's worker: the address of
// its UCP worker, or nil unless both it and this rank have the transport ucx.
func (w *Worker) Address() (address []byte) {
	_ = w.locked(func(d *client.Domain) error { // a nil worker has none
		address = d.Process().ForeignAddress(d.WorkerAddress())
		return nil
	})
	return address
}

// RankAddress returns a rank's address as an initiator, for Client.CreateQueue, or nil if there is no such rank.
func (w *Worker) RankAddress(rank int) (address []byte) {
	_ = w.locked(func(d *client.Domain) error { // a nil worker has none
		address = slices.Clone(d.AddressOf(rank))
		return nil
	})
	return address
}

// Allocate returns n zeroed elements that a worker on this host can map, which is faster
// than any other memory when passed whole to Register or Map. They last until w is closed, and then read as zeros.
func Allocate[T any](w *Worker, n int) ([]T, error) {
	t, err := datatype.Of[T]()
	if err == nil && (n < 0 || n > math.MaxInt/t.Size) {
		err = fmt.Errorf("a buffer cannot have %d elements", n)
	}
	var b []byte
	if err == nil {
		err = w.locked(func(d *client.Domain) (err error) {
			b, err = d.Allocate(n * t.Size)
			return err
		})
	}
	if err != nil {
		return nil, wrap.Op("Allocate", err)
	}
	return raw.Slice[T](b), nil
}

// Close closes w's clients, fails its unmatched messages with mpi.ErrClosed, and
// waits until the worker has let go of all memory. It is not collective.
// Even if ctx ends, registered and mapped memory is not touched afterwards, unless the error is mpi.ErrMemoryInUse.
func (w *Worker) Close(ctx context.Context) error {
	return wrap.Op("Close", w.locked(func(d *client.Domain) error { return d.Close(ctx) }))
}
