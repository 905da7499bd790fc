package device_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/device"
	mpirank "github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/testenv/testdevice"
)

// onBoardAndWire runs f on two ranks that share a board, and on two that send messages.
func onBoardAndWire(t *testing.T, f func(t *testing.T, run func(func(ctx context.Context, world *mpi.Comm)))) {
	for _, transport := range []string{"sm", "tcp"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			f(t, func(rank func(context.Context, *mpi.Comm)) { onHosts(t, transport, "aa", rank) })
		})
	}
}

func ones(n int) []int32 { return slices.Repeat([]int32{1}, n) }

func TestNonblockingCollectivesGoOnInOrder(t *testing.T) {
	t.Parallel()
	eachDevice(t, func(t *testing.T, d device.Device) {
		onBoardAndWire(t, func(t *testing.T, run func(func(context.Context, *mpi.Comm))) {
			const n = 300_000
			over := make(chan struct{})
			run(func(ctx context.Context, world *mpi.Comm) {
				first, second, third := upload(t, d, ones(n)), ones(1), upload(t, d, []int32{int32(world.Rank())})
				requests := []mpi.Request{
					mpi.Iallreduce(world, first, first, mpi.Sum), mpi.Iallreduce(world, second, second, mpi.Sum), mpi.Ibcast(world, third, 1),
				}
				if world.Rank() == 1 {
					<-over // it makes no call until the other has all its results
				}
				slices.Reverse(requests)
				assert.NoError(t, mpi.WaitAll(ctx, requests...))
				if world.Rank() == 0 {
					close(over)
				}
				assert.True(t, slices.Equal(slices.Repeat([]int32{2}, n), download(t, first)))
				assert.Equal(t, []int32{2, 1}, append(second, download(t, third)...))
			})
		})
	})
}

// Whichever copy fails, a rank that gets no error has the right result, and none waits for ever.
func TestAFailedCopyFailsTheCollective(t *testing.T) {
	t.Parallel()
	broken := errors.New("broken")
	onBoardAndWire(t, func(t *testing.T, run func(func(context.Context, *mpi.Comm))) {
		run(func(ctx context.Context, world *mpi.Comm) {
			d := testdevice.New("failing")
			for _, n := range []int{1, 150_000} {
				for failing := range int32(5) {
					c, err := world.Dup(ctx)
					assert.NoError(t, err)
					buf := upload(t, d, ones(n))
					var copies atomic.Int32
					d.BeforeCopy(func(_, _ []byte) error {
						if world.Rank() == 0 && copies.Add(1) == failing+1 {
							return broken
						}
						return nil
					})
					err = mpi.Allreduce(ctx, c, buf, buf, mpi.Sum)
					d.BeforeCopy(nil)
					if copies.Load() > failing {
						assert.ErrorIs(t, err, broken)
					}
					if err == nil {
						assert.NotZero(t, failing, "the other rank's data never left its device")
						assert.True(t, slices.Equal(slices.Repeat([]int32{2}, n), download(t, buf)))
					}
					assert.NoError(t, world.Barrier(ctx))
					assert.NoError(t, c.Close(ctx))
				}
			}
		})
	})
}

// A heldDevice holds up its copies until release.
type heldDevice struct {
	*testdevice.Device
	entered, release chan struct{}
	// copying counts those that have entered and not left.
	copying atomic.Int32
}

func (d *heldDevice) hold() {
	enter := sync.OnceFunc(func() { close(d.entered) })
	d.BeforeCopy(func(_, _ []byte) error {
		d.copying.Add(1)
		defer d.copying.Add(-1)
		enter()
		<-d.release
		return nil
	})
}

func TestACollectiveOutlastsItsCopies(t *testing.T) {
	t.Parallel()
	type scene struct {
		ctx       context.Context
		own, peer *mpi.Comm
		cancel    func()
	}
	owner := func(c *mpi.Comm) *mpirank.Rank { return (*mpirank.Comm)(c).Owner() }
	endings := map[string]struct {
		end  func(s scene)
		want string
	}{
		"cancel": {func(s scene) { s.cancel() }, "context canceled"},
		"misuse": {func(s scene) { _ = mpi.Bcast(s.ctx, s.peer, []int{1}, 7) }, "root 7"},
		"close":  {func(s scene) { _ = s.own.Close(s.ctx) }, "closed"},
		"death": {func(s scene) {
			peer, cause := owner(s.peer), errors.New("killed by the test")
			peer.Engine.Lock()
			peer.Process.Fail(peer.Process.Self, cause)
			peer.Engine.Unlock()
			peer.Abort(1, cause)
		}, "rank 1"},
	}
	calls := map[string]func(ctx context.Context, c *mpi.Comm, buf []int32) error{
		"blocking": func(ctx context.Context, c *mpi.Comm, buf []int32) error {
			return mpi.ScanFunc(ctx, c, buf, make([]int32, len(buf)), func(a, b int32) int32 { return a + b })
		},
		"nonblocking": func(ctx context.Context, c *mpi.Comm, buf []int32) error {
			_, err := mpi.Iallreduce(c, buf, buf, mpi.Sum).Wait(ctx)
			return err
		},
	}
	for name, ending := range endings {
		for form, call := range calls {
			t.Run(name+","+form, func(t *testing.T) {
				t.Parallel()
				d := &heldDevice{Device: testdevice.New("held"), entered: make(chan struct{}), release: make(chan struct{})}
				buf := upload(t, d.Device, ones(200_000))
				d.hold()
				peer, over := make(chan *mpi.Comm, 1), make(chan struct{})
				onHosts(t, "sm", "aa", func(ctx context.Context, world *mpi.Comm) {
					assert.NoError(t, world.Barrier(ctx))
					if world.Rank() == 1 {
						peer <- world
						if <-d.entered; name != "close" { // which waits for this rank to close too
							<-over
						}
						return
					}
					defer close(over)
					cancellable, cancel := context.WithCancel(ctx)
					defer cancel()
					var background sync.WaitGroup
					defer background.Wait()
					background.Go(func() {
						<-d.entered
						s := scene{ctx, world, <-peer, cancel}
						background.Go(func() { ending.end(s) })
						time.Sleep(20 * time.Millisecond) // in which a call that did not wait would return
						close(d.release)
					})
					err := call(cancellable, world, buf)
					assert.Zero(t, d.copying.Load())
					d.BeforeCopy(func(_, _ []byte) error {
						t.Error("a copy after the call")
						return nil
					})
					assert.ErrorContains(t, err, ending.want)
				})
			})
		}
	}
}

func TestAPanicInAReductionOutlastsItsCopies(t *testing.T) {
	t.Parallel()
	onHosts(t, "sm", "aa", func(ctx context.Context, world *mpi.Comm) {
		d := testdevice.New("panicking")
		buf := upload(t, d, ones(300_000))
		if world.Rank() == 0 {
			assert.Panics(t, func() { _ = mpi.AllreduceFunc(ctx, world, buf, buf, func(_, _ int32) int32 { panic("in f") }) })
		} else {
			assert.ErrorContains(t, mpi.AllreduceFunc(ctx, world, buf, buf, func(a, _ int32) int32 { return a }), "did not return")
		}
		assert.NoError(t, device.Copy(buf, ones(len(buf)))) // the race detector would see another copy
	})
}

// A collective that waits for a late rank must leave the pool to others, and one that waits for the pool can be cancelled.
func TestCollectivesShareThePool(t *testing.T) {
	t.Parallel()
	d := &heldDevice{Device: testdevice.New("shared"), entered: make(chan struct{}), release: make(chan struct{})}
	onHosts(t, "sm", "aa", func(ctx context.Context, world *mpi.Comm) {
		other, err := world.Dup(ctx)
		assert.NoError(t, err)
		first, second := ones(400_000), ones(400_000)
		var waiting mpi.Request
		if world.Rank() == 0 {
			first, second = upload(t, d.Device, first), upload(t, d.Device, second)
			waiting = mpi.Iallreduce(other, first, first, mpi.Sum)
		}
		assert.NoError(t, mpi.Allreduce(ctx, world, second, second, mpi.Sum))
		if world.Rank() == 1 {
			waiting = mpi.Iallreduce(other, first, first, mpi.Sum)
		}
		_, err = waiting.Wait(ctx)
		assert.NoError(t, err)
		assert.True(t, slices.Equal(slices.Repeat([]int32{2}, 2*len(first)), append(download(t, first), download(t, second)...)))
		assert.NoError(t, world.Barrier(ctx))

		if world.Rank() == 0 {
			d.hold()
			waiting = mpi.Ibcast(world, first, 0) // which takes every buffer
			<-d.entered
			starved := mpi.Ibcast(other, second, 0)
			cancelled, cancel := context.WithCancel(ctx)
			cancel()
			_, err = starved.Wait(cancelled)
			assert.ErrorIs(t, err, context.Canceled)
			close(d.release)
		} else {
			waiting = mpi.Ibcast(world, first, 0)
		}
		_, err = waiting.Wait(ctx)
		assert.NoError(t, err)
	})
	assert.Zero(t, d.Pinned())
}
