package device_test

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/testenv/testdevice"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

var errWindowCopy = errors.New("the card is on fire")

// windowFailCopies lets some copies succeed, and fails the next.
func windowFailCopies(d *testdevice.Device, after int64) {
	var count atomic.Int64
	d.BeforeCopy(func(_, _ []byte) error {
		if count.Add(1) == after+1 {
			return errWindowCopy
		}
		return nil
	})
}

// windowHoldCopies calls first in the next copy, which then lasts long enough for a call that does not wait for it to
// return. The result checks that no copy is under way, and has the test fail at any later one.
func windowHoldCopies(t *testing.T, d *testdevice.Device, first func()) (over func()) {
	var once sync.Once
	var copying atomic.Int64
	d.BeforeCopy(func(_, _ []byte) error {
		copying.Add(1)
		defer copying.Add(-1)
		once.Do(func() {
			first()
			time.Sleep(5 * time.Millisecond)
		})
		return nil
	})
	return func() {
		assert.Zero(t, copying.Load(), "copies under way")
		d.BeforeCopy(func(_, _ []byte) error {
			t.Error("a late copy")
			return nil
		})
	}
}

// windowPiecesAreBack claims the one piece that the pool has for each direction.
func windowPiecesAreBack(ctx context.Context, t *testing.T, world *mpi.Comm, d *testdevice.Device) {
	d.BeforeCopy(nil)
	buf, owner := upload(t, d, []byte{1}), (*rank.Comm)(world).Owner()
	granted := make(chan error, 2)
	owner.Engine.Lock()
	pool, _ := owner.Process.Staging.For(buf)
	for _, way := range []stage.Direction{stage.Out, stage.In} {
		pool.Claim(way, func(piece []byte, err error) {
			pool.Release(way, piece)
			granted <- err
		})
	}
	owner.Engine.Unlock()
	for range 2 {
		select {
		case err := <-granted:
			assert.NoError(t, err)
		case <-ctx.Done():
			t.Error("a piece is missing")
		}
	}
}

func TestWindowOriginsCopyFailsOrIsCancelled(t *testing.T) {
	t.Parallel()
	n := 20 * os.Getpagesize()
	testjob.Each(t, windowPools(windowTransports, 2), 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		d, to := testdevice.New("origin's"), 1-world.Rank()
		buf, cancelled := upload(t, d, pattern(n, 1)), 0
		for _, kind := range windowKinds {
			w, err := openWindow(ctx, t, world, testdevice.New("target's"), kind, n)
			if err != nil {
				return err
			}
			for i, call := range []func(context.Context) error{
				func(ctx context.Context) error { return w.Put(ctx, buf, to, 0) },
				func(ctx context.Context) error { return w.Get(ctx, buf, to, 0) },
				func(ctx context.Context) error { return w.Iput(buf, to, 0).Wait(ctx) },
				func(ctx context.Context) error { return w.Iget(buf, to, 0).Wait(ctx) },
			} {
				if i < 2 {
					windowFailCopies(d, 0)
					assert.ErrorIs(t, call(ctx), errWindowCopy, kind)
				}
				short, cancel := context.WithCancel(ctx)
				over := windowHoldCopies(t, d, cancel)
				if err := call(short); err != nil {
					cancelled++
					assert.ErrorIs(t, err, context.Canceled, kind)
				}
				over()
				err = errors.Join(err, w.Fence(ctx))
			}
			windowFailCopies(d, 0)
			if kind != "resident" {
				assert.ErrorIs(t, w.Append(ctx, buf, to), errWindowCopy)
			}
			windowPiecesAreBack(ctx, t, world, d)
			if err := errors.Join(err, windowRoundTrips(ctx, t, d, w, to, 0, []int{n - 2}), w.Fence(ctx)); err != nil {
				return err
			}
			if kind != "created" {
				assert.NoError(t, w.Close(ctx))
				continue
			}
			windowFailCopies(d, 3)
			put := w.Iput(buf, to, 0)
			assert.ErrorIs(t, w.Flush(ctx, to), errWindowCopy)
			assert.ErrorIs(t, put.Wait(ctx), errWindowCopy)
			assert.NoError(t, world.Barrier(ctx)) // a Close that fails does not wait for the other rank's put
			assert.Error(t, w.Close(ctx))
		}
		assert.Positive(t, cancelled, "calls that did not finish first")
		return nil
	})
}

// windowWithDeviceAt1 runs f on two ranks, with a new window that lies on d at rank 1.
func windowWithDeviceAt1(t *testing.T, configs []testjob.Config, n int, f func(context.Context, *testing.T, *mpi.Comm, *testdevice.Device, *osc.Window[byte])) {
	for _, c := range windowPools(configs, 2) {
		t.Run(c.Name, func(t *testing.T) {
			d := testdevice.New("target's")
			mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
				w, err := openWindow(ctx, t, world, d, []string{"created", "device"}[world.Rank()], n)
				if err == nil {
					f(ctx, t, world, d, w)
				}
				return err
			}, c.Options...)
		})
	}
}

func TestWindowTargetsCopyFails(t *testing.T) {
	t.Parallel()
	n := 20 * os.Getpagesize()
	windowWithDeviceAt1(t, windowTransports, n, func(ctx context.Context, t *testing.T, world *mpi.Comm, d *testdevice.Device, w *osc.Window[byte]) {
		if buf := make([]byte, n); world.Rank() == 0 {
			for size, after := range map[int]int64{1: 0, n - 1: 3, n: 19} {
				windowFailCopies(d, after)
				assert.ErrorIs(t, w.Get(ctx, buf[:size], 1, 0), stage.ErrCopy)
				assert.NoError(t, errors.Join(w.Get(ctx, buf, 1, 0), w.Flush(ctx, 1)))
			}
			windowFailCopies(d, 0)
			assert.NoError(t, w.Put(ctx, buf, 1, 0))
			assert.ErrorIs(t, w.Flush(ctx, 1), stage.ErrCopy)
		}
		assert.Error(t, w.Fence(ctx))
		assert.Error(t, w.Close(ctx))
	})
}

func TestWindowTailStaysWhenTheCopyFails(t *testing.T) {
	t.Parallel()
	for _, n := range []int{10, 100_000} {
		windowWithDeviceAt1(t, windowPlacements, n, func(ctx context.Context, t *testing.T, world *mpi.Comm, d *testdevice.Device, w *osc.Window[byte]) {
			if world.Rank() == 0 {
				windowFailCopies(d, 0)
				assert.NoError(t, w.Append(ctx, make([]byte, n), 1))
				assert.ErrorIs(t, w.Flush(ctx, 1), stage.ErrCopy)
			}
			assert.Error(t, w.Fence(ctx))
			assert.Zero(t, len(w.Appended()))
			assert.Error(t, w.Close(ctx))
		})
	}
}

func TestWindowCloseWaitsForTheCopyOfAnAbandonedGet(t *testing.T) {
	t.Parallel()
	n := 100 * os.Getpagesize()
	for _, how := range []string{"cancelled get", "cancelled close"} {
		t.Run(how, func(t *testing.T) {
			windowWithDeviceAt1(t, windowTransports, n, func(ctx context.Context, t *testing.T, world *mpi.Comm, d *testdevice.Device, w *osc.Window[byte]) {
				windowAbandonGet(ctx, t, world, d, w, how)
			})
		})
	}
}

func windowAbandonGet(ctx context.Context, t *testing.T, world *mpi.Comm, d *testdevice.Device, w *osc.Window[byte], how string) {
	copying, began := context.WithCancel(ctx)
	defer began()
	if world.Rank() == 0 {
		assert.NoError(t, w.Fence(ctx))
		get := w.Iget(make([]byte, w.Len(1)), 1, 0)
		if how == "cancelled get" {
			_, err := w.WaitNotify(ctx, 1, 0)
			began()
			_ = get.Wait(copying) // it may have finished
			assert.NoError(t, errors.Join(err, w.Close(ctx)))
			return
		}
		_ = get.Wait(ctx) // likewise
		assert.Error(t, w.Close(ctx))
		return
	}
	over := windowHoldCopies(t, d, began)
	assert.NoError(t, w.Fence(ctx))
	<-copying.Done()
	switch how {
	case "cancelled get":
		assert.NoError(t, errors.Join(w.PutNotify(ctx, nil, 0, 0, 0), w.Close(ctx)))
	case "cancelled close":
		err := w.Close(copying)
		assert.ErrorIs(t, err, context.Canceled)
		assert.NotErrorIs(t, err, mpi.ErrMemoryInUse)
	}
	over()
	windowPiecesAreBack(ctx, t, world, d)
}

func TestWindowPeerDiesDuringACopy(t *testing.T) {
	t.Parallel()
	for _, c := range windowPools(testjob.Transports(), 2) { // UCX cannot take memory back from a lost peer
		for _, where := range []string{"origin of a put", "origin of a get", "target of a get"} {
			t.Run(c.Name+","+where, func(t *testing.T) { windowCutLink(t, c, where) })
		}
	}
}

// windowCutLink has two ranks lose each other in the first copy of a device, which is where it says.
func windowCutLink(t *testing.T, c testjob.Config, where string) {
	n := 20 * os.Getpagesize()
	d := testdevice.New("one")
	bufs := [][]byte{upload(t, d, make([]byte, n)), make([]byte, n)}
	holder := 0
	if where == "target of a get" {
		bufs[0], bufs[1], holder = bufs[1], bufs[0], 1
	}
	var owners [2]*rank.Rank
	ready, lost := make(chan struct{}), make(chan struct{})
	over := windowHoldCopies(t, d, func() {
		for i, owner := range owners {
			owner.Engine.Lock()
			owner.Process.Fail(btl.PeerID(1-i), errors.New("the test has cut the link"))
			owner.Engine.Unlock()
		}
		close(lost)
	})
	mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
		me := world.Rank()
		owners[me] = (*rank.Comm)(world).Owner()
		w, err := osc.Create(ctx, world, bufs[me][:me*n])
		if err != nil {
			return err
		}
		move := w.Get
		if where == "origin of a put" {
			move = w.Put
		}
		if me == 0 {
			<-ready
			assert.ErrorIs(t, move(ctx, bufs[0], 1, 0), mpi.ErrPeerFailed)
		} else {
			close(ready)
			<-lost
		}
		err = w.Close(ctx)
		assert.ErrorIs(t, err, mpi.ErrPeerFailed)
		assert.NotErrorIs(t, err, mpi.ErrMemoryInUse)
		if me == holder {
			over()
			windowPiecesAreBack(ctx, t, world, d)
		}
		return nil
	}, c.Options...)
}

func TestWindowSynchronisationWaitsForSlowDevices(t *testing.T) {
	t.Parallel()
	n := 5 * os.Getpagesize()
	for _, c := range windowPools(windowTransports, 2) {
		d := testdevice.New("slow")
		part, src := upload(t, orderedDevice{d}, make([]byte, n)), upload(t, orderedDevice{d}, pattern(2*n, 1))
		d.BeforeCopy(func(dst, _ []byte) error {
			if len(dst) < n { // the test's own look is not held up
				time.Sleep(time.Millisecond)
			}
			return nil
		})
		mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
			w, err := osc.Create(ctx, world, part[:world.Rank()*n])
			if err != nil || world.Rank() == 1 {
				return errors.Join(err, w.Fence(ctx), w.Close(ctx))
			}
			err = w.Lock(ctx, 1, osc.Exclusive)
			for i, synchronise := range []func() error{
				func() error { return w.Flush(ctx, 1) },
				func() error { return w.Unlock(ctx, 1) },
				func() error { return w.Fence(ctx) },
			} {
				put := w.Iput(src[i:][:n], 1, 0)
				err = errors.Join(err, synchronise())
				windowHolds(t, pattern(2*n, 1)[i:][:n], part, i)
				err = errors.Join(err, put.Wait(ctx))
			}
			return errors.Join(err, w.Close(ctx))
		}, c.Options...)
	}
}

// A flush stands in for Wait, so it must tell of a copy that has failed within Iput or Iget too.
func TestWindowFlushReportsTheFailedCopyOfARequest(t *testing.T) {
	t.Parallel()
	testjob.Each(t, windowPools(windowTransports, 2), 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		d, to := testdevice.New("origin's"), 1-world.Rank()
		buf := upload(t, d, pattern(100, 1))
		for _, kind := range windowKinds {
			for _, start := range []func(*osc.Window[byte], []byte, int, int) osc.Request{(*osc.Window[byte]).Iput, (*osc.Window[byte]).Iget} {
				for _, first := range []bool{true, false} {
					w, err := openWindow(ctx, t, world, testdevice.New("target's"), kind, len(buf))
					if err != nil {
						return err
					}
					if !first { // which opens the fast path
						assert.NoError(t, w.Get(ctx, make([]byte, 1), to, 0))
					}
					windowFailCopies(d, 0)
					request := start(w, buf, to, 0)
					assert.ErrorIs(t, w.Flush(ctx, to), errWindowCopy, kind)
					assert.ErrorIs(t, request.Wait(ctx), errWindowCopy, kind)
					assert.NoError(t, world.Barrier(ctx))
					assert.Error(t, w.Close(ctx), kind)
				}
			}
		}
		return nil
	})
}

func TestWindowLockOutlastsStagedPutsAfterAFailure(t *testing.T) {
	t.Parallel()
	n := 10 * os.Getpagesize()
	testjob.Each(t, windowPools(windowTransports, 2), 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		d := testdevice.New("origin's")
		buf := upload(t, d, pattern(n, 1))
		w, err := openWindow(ctx, t, world, orderedDevice{testdevice.New("target's")}, "device", n)
		if err != nil {
			return err
		}
		if world.Rank() == 0 {
			assert.NoError(t, errors.Join(w.Lock(ctx, 1, osc.Exclusive), world.Barrier(ctx)))
			windowFailCopies(d, 0)
			assert.ErrorIs(t, w.Iput(buf, 1, 0).Wait(ctx), errWindowCopy)
			d.BeforeCopy(func(_, _ []byte) error {
				time.Sleep(2 * time.Millisecond)
				return nil
			})
			assert.NoError(t, w.Put(ctx, []byte{1}, 1, n-1))
			put := w.Iput(buf[:n-1], 1, 0)
			assert.ErrorIs(t, w.Unlock(ctx, 1), errWindowCopy)
			assert.NoError(t, put.Wait(ctx))
		} else {
			assert.NoError(t, errors.Join(world.Barrier(ctx), w.Lock(ctx, 1, osc.Exclusive)))
			windowHolds(t, pattern(n, 1)[:n-1], w.Local()[:n-1])
		}
		assert.NoError(t, world.Barrier(ctx))
		assert.Error(t, w.Close(ctx))
		return nil
	})
}

// The buffer may be the window's own part, which is the caller's again after Close.
func TestWindowCloseThatFailsOutlastsTheCopiesOfRequests(t *testing.T) {
	t.Parallel()
	n := 10 * os.Getpagesize()
	testjob.Each(t, windowPools(windowTransports, 2), 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for _, kind := range []string{"created", "resident"} {
			w, err := openWindow(ctx, t, world, nil, kind, n)
			if err != nil {
				return err
			}
			if world.Rank() == 0 {
				d := testdevice.New("origin's")
				buf := upload(t, d, make([]byte, n))
				copying, began := context.WithCancel(ctx)
				over := windowHoldCopies(t, d, began)
				get := w.Iget(buf, 1, 0)
				<-copying.Done()
				err := w.Close(copying)
				over()
				assert.ErrorIs(t, err, context.Canceled)
				assert.NotErrorIs(t, err, mpi.ErrMemoryInUse)
				_ = get.Wait(ctx) // it may have finished
			} else {
				assert.Error(t, w.Close(ctx))
			}
		}
		return nil
	})
}
