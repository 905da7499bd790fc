package device_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

// These have ucx too, in a build with that tag.
var windowTransports, windowPlacements = testjob.Transports(), testjob.Placements()

// windowPools returns each configuration with a pool of that many pages. Two make one piece for each direction.
func windowPools(configs []testjob.Config, pages int) (with []testjob.Config) {
	for _, c := range configs {
		with = append(with, c.With(fmt.Sprint("pages=", pages), mpitest.Setting(settings.DeviceBuffer, strconv.Itoa(pages*os.Getpagesize()))))
	}
	return with
}

// windowKinds are the ways to open a window of n bytes.
var windowKinds = []string{"allocated", "resident", "created", "device"}

func openWindow(ctx context.Context, t *testing.T, world *mpi.Comm, d device.Device, kind string, n int) (*osc.Window[byte], error) {
	switch kind {
	case "allocated":
		return osc.Allocate[byte](ctx, world, n)
	case "resident":
		return osc.Allocate[byte](ctx, world, n, osc.Resident())
	case "created":
		return osc.Create(ctx, world, make([]byte, n))
	}
	return osc.Create(ctx, world, upload(t, d, make([]byte, n)))
}

// windowHolds is assert.Equal for a buffer anywhere, without a dump of it.
func windowHolds(t *testing.T, want, buf []byte, what ...any) bool {
	t.Helper()
	return assert.True(t, bytes.Equal(want, download(t, buf)), "wrong data: %v", what)
}

// windowRoundTrips puts and gets in every form, and checks the bytes beside the range too.
func windowRoundTrips(ctx context.Context, t *testing.T, d device.Device, w *osc.Window[byte], target, base int, sizes []int) error {
	most := slices.Max(sizes) + 2
	src, dst, zeros := upload(t, d, make([]byte, most)), upload(t, d, make([]byte, most)), make([]byte, most)
	for i, n := range sizes {
		want := pattern(n+2, byte(i))
		want[0], want[n+1] = 0, 0
		err := errors.Join(device.Copy(src[:n], want[1:n+1]), device.Copy(dst[:n+2], zeros[:n+2]), w.Put(ctx, zeros[:n+2], target, base), w.Flush(ctx, target))
		host := make([]byte, n+2)
		if i%2 == 0 {
			err = errors.Join(err, w.Put(ctx, src[:n], target, base+1), w.Flush(ctx, target), w.Get(ctx, host, target, base))
			err = errors.Join(err, w.Iget(dst[1:n+1], target, base+1).Wait(ctx))
		} else {
			put := w.Iput(src[:n], target, base+1) // which the flush has to finish
			err = errors.Join(err, w.Flush(ctx, target), w.Get(ctx, host, target, base), put.Wait(ctx))
			err = errors.Join(err, w.Get(ctx, dst[1:n+1], target, base+1))
		}
		if err != nil {
			return fmt.Errorf("%d bytes: %w", n, err)
		}
		windowHolds(t, want, host, "put", n, target)
		windowHolds(t, want, dst[:n+2], "get", n, target)
	}
	return nil
}

func TestWindowPutsAndGets(t *testing.T) {
	t.Parallel()
	sizes := []int{0, 1, 8}
	for _, edge := range []int{protocols.MaxShortGet, os.Getpagesize(), 16 << 10, 32<<10 - btl.PieceHeader, 64<<10 - btl.PieceHeader} {
		sizes = append(sizes, edge, edge+1, edge-1)
	}
	sizes = append(sizes, 300_001, 300_000)
	const span = 300_003
	eachDevice(t, func(t *testing.T, d device.Device) {
		configs := slices.Concat(windowPools(windowTransports, 8), windowPools(windowTransports, 256))
		testjob.Each(t, configs, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
			for _, kind := range windowKinds {
				w, err := openWindow(ctx, t, world, d, kind, 2*span)
				if err != nil {
					return err
				}
				// Rank 0 addresses rank 1, and that itself.
				if err := errors.Join(windowRoundTrips(ctx, t, d, w, 1, world.Rank()*span, sizes), w.Close(ctx)); err != nil {
					return fmt.Errorf("%s: %w", kind, err)
				}
			}
			return nil
		})
	})
}

func TestWindowTrafficBothWaysWithOnePieceEach(t *testing.T) {
	t.Parallel()
	const n, requests = 40_000, 3
	eachDevice(t, func(t *testing.T, d device.Device) {
		testjob.Each(t, windowPools(windowTransports, 2), 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
			me, other := world.Rank(), 1-world.Rank()
			for _, kind := range windowKinds {
				w, err := openWindow(ctx, t, world, d, kind, 2*n*requests)
				if err != nil {
					return err
				}
				src, dst := upload(t, d, pattern(n*requests, byte(me))), upload(t, d, make([]byte, n*requests))
				err = errors.Join(w.Put(ctx, src, me, 0), w.Fence(ctx))
				var all []osc.Request
				for at := 0; at < len(src); at += n {
					all = append(all, w.Iput(src[at:][:n], other, len(src)+at), w.Iget(dst[at:][:n], other, at))
				}
				err = errors.Join(err, w.Fence(ctx))
				windowHolds(t, pattern(len(src), byte(other)), dst, kind, "get")
				host := make([]byte, len(src))
				err = errors.Join(err, osc.WaitAll(ctx, all...), w.Get(ctx, host, me, len(src)), w.Close(ctx))
				windowHolds(t, pattern(len(src), byte(other)), host, kind, "put")
				if err != nil {
					return fmt.Errorf("%s: %w", kind, err)
				}
			}
			return nil
		})
	})
}

// The target makes no call until the origin has finished, and looks at its memory as soon as it is notified.
func TestWindowOnADeviceServesWhileItsOwnerComputes(t *testing.T) {
	t.Parallel()
	const n = 100_000
	eachDevice(t, func(t *testing.T, d device.Device) {
		done := make(chan struct{})
		testjob.Each(t, windowPools(windowTransports, 8), 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
			w, err := openWindow(ctx, t, world, d, []string{"created", "device"}[world.Rank()], n)
			if err != nil {
				return err
			}
			if world.Rank() == 1 {
				<-done
				_, err = w.WaitNotify(ctx, 0, 7)
				windowHolds(t, pattern(n, 2), w.Local())
				return errors.Join(err, w.Close(ctx))
			}
			column, got := osc.Strides{Count: 50, Len: 1, Local: 1, Remote: 3}, make([]byte, 50)
			err = errors.Join(windowRoundTrips(ctx, t, d, w, 1, 0, []int{n - 2}),
				w.PutStrided(ctx, pattern(50, 1), 1, 5, column), w.Flush(ctx, 1), w.GetStrided(ctx, got, 1, 5, column))
			assert.Equal(t, pattern(50, 1), got)
			done <- struct{}{}
			return errors.Join(err, w.PutNotify(ctx, upload(t, d, pattern(n, 2)), 1, 0, 7), w.Close(ctx))
		})
	})
}

func TestWindowAppends(t *testing.T) {
	t.Parallel()
	sizes := []int{1, 64, 0, 9000, 9000, 70_000, 3, 600_000, 5}
	total := 0
	for _, n := range sizes {
		total += n
	}
	eachDevice(t, func(t *testing.T, d device.Device) {
		testjob.Each(t, windowPools(windowPlacements, 8), 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
			me := world.Rank()
			want := pattern(total, 3)
			sources := [][]byte{want, upload(t, d, want)}
			for _, kinds := range [][]string{{"device", "created"}, {"allocated", "allocated"}} {
				w, err := openWindow(ctx, t, world, d, kinds[me], total)
				if err != nil {
					return err
				}
				for _, target := range []int{1 - me, me} {
					for i, at := 0, 0; i < len(sizes); i, at = i+1, at+sizes[i] {
						err = errors.Join(err, w.Append(ctx, sources[(i+me)%2][at:][:sizes[i]], target))
					}
					assert.ErrorIs(t, errors.Join(w.Append(ctx, sources[1][:1], target), w.Flush(ctx, target)), osc.ErrFull)
					err = errors.Join(err, w.WaitAppended(ctx, total))
					windowHolds(t, want, w.Appended(), kinds, target)
					err = errors.Join(err, w.Fence(ctx), device.Copy(w.Local(), make([]byte, total)), w.ResetAppended(ctx), w.Fence(ctx))
				}
				if err := errors.Join(err, w.Close(ctx)); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func TestWindowShiftsWithinItsOwnPartAsOnTheHost(t *testing.T) {
	t.Parallel()
	n := 10 * os.Getpagesize()
	eachDevice(t, func(t *testing.T, d device.Device) {
		testjob.Each(t, windowPools(windowTransports[:1], 2), 1, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
			want := pattern(n, 1)
			copy(want[3:], want)
			copy(want, want[5:])
			for _, part := range [][]byte{pattern(n, 1), upload(t, d, pattern(n, 1))} {
				w, err := osc.Create(ctx, world, part)
				if err != nil {
					return err
				}
				assert.NoError(t, errors.Join(w.Put(ctx, part[:n-3], 0, 3), w.Flush(ctx, 0), w.Iget(part[:n-5], 0, 5).Wait(ctx), w.Close(ctx)))
				windowHolds(t, want, part, "on a device:", stage.Refuse(part) != nil)
			}
			return nil
		})
	})
}
