package device_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv/testdevice"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // a sync.Pool lets go at the second
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The test is not parallel, because it measures the heap. It does so in the copies of the target's device, which that slows down.
func TestWindowFloodTakesBoundedMemory(t *testing.T) {
	const total, size, samples, bound = 16 << 20, 8 << 10, 4, 6 << 20
	const count = total / size
	floods := map[string]func(ctx context.Context, w *osc.Window[byte], buf []byte) error{
		"Put": func(ctx context.Context, w *osc.Window[byte], buf []byte) (err error) {
			for i := 0; i < count && err == nil; i++ {
				err = w.Put(ctx, buf, 1, 0)
			}
			return err
		},
		"Append": func(ctx context.Context, w *osc.Window[byte], buf []byte) (err error) {
			for i := 0; i < count && err == nil; i++ {
				err = w.Append(ctx, buf, 1)
			}
			return err
		},
		"Iput and Iget": func(ctx context.Context, w *osc.Window[byte], buf []byte) error {
			var all []osc.Request
			for range count / 8 {
				all = append(all, w.Iput(buf[:4*size], 1, 0), w.Iget(buf[4*size:8*size], 1, 4*size))
			}
			return osc.WaitAll(ctx, all...)
		},
	}
	origin, target := testdevice.New("origin's"), testdevice.New("target's")
	buf, part := upload(t, orderedDevice{origin}, pattern(8*size, 1))[:size], upload(t, orderedDevice{target}, make([]byte, total))
	for _, c := range windowPools(windowTransports, 64) {
		for name, flood := range floods {
			t.Run(c.Name+","+name, func(t *testing.T) {
				var copied, nextSample atomic.Int64
				before := liveHeap()
				target.BeforeCopy(func(dst, _ []byte) error {
					if n := copied.Add(int64(len(dst))); n > nextSample.Load() {
						nextSample.Add(total / samples)
						assert.Less(t, liveHeap()-before, int64(bound), "after %d bytes", n)
					}
					return nil
				})
				mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
					w, err := osc.Create(ctx, world, part[:world.Rank()*total])
					if err == nil && world.Rank() == 0 {
						err = flood(ctx, w, buf)
					}
					return errors.Join(err, w.Close(ctx))
				}, c.Options...)
				assert.EqualValues(t, total, copied.Load())
			})
		}
	}
}
