//go:build ucx && cgo && linux

package ucx_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

// A transfer goes from rank 1's slice to rank 0's. Only rank 1 calls send, and only rank 0 release, if
// there is one.
type transfer struct {
	send, release func() error
}

// A setup prepares a transfer on both ranks.
type setup func(ctx context.Context, world *mpi.Comm, buf []byte) (transfer, error)

var errSilent = errors.New("its link is silent")

// lostSender has rank 1 live on after rank 0 has given it up in the middle of a transfer.
func lostSender(t *testing.T, prepare setup) {
	midTransfer(t, prepare, func(t *testing.T, world *mpi.Comm, owner, sender *rank.Rank, transfer transfer) {
		part(owner, sender)
		if transfer.release != nil {
			assert.ErrorIs(t, transfer.release(), mpi.ErrMemoryInUse)
		}
		assert.ErrorIs(t, world.Close(cancelled()), mpi.ErrMemoryInUse)
	})
}

// part has both ranks give up at once, or mpitest would end the job over a broken link.
func part(owner, sender *rank.Rank) {
	owner.Process.Fail(1, errSilent)
	sender.Process.Fail(0, errSilent)
	sender.Engine.Unlock()
	owner.Engine.Unlock()
}

// midTransfer calls check on rank 0 while rank 1 is putting the pieces of a transfer straight into rank 0's slice.
// Both ranks are locked, and check unlocks them.
func midTransfer(t *testing.T, prepare setup, check func(t *testing.T, world *mpi.Comm, owner, sender *rank.Rank, transfer transfer)) {
	eachTLS(t, func(t *testing.T) {
		if os.Getenv("UCX_TLS") == "tcp,self" {
			return // UCX 1.13 can crash there when both ends hang up with data unsent
		}
		ready, begun, released := make(chan *rank.Rank, 1), make(chan struct{}), make(chan struct{})
		mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
			owner := (*rank.Comm)(world).Owner()
			buf := bytes.Repeat([]byte{byte(world.Rank())}, sliceSize)
			transfer, err := prepare(ctx, world, buf)
			if err != nil {
				return err
			}
			if world.Rank() == 1 {
				ready <- owner
				<-begun
				assert.Error(t, transfer.send())
				<-released
				return nil
			}
			defer close(released)
			sender := <-ready
			owner.Engine.Lock()
			for close(begun); peek(buf) == 0 && ctx.Err() == nil; runtime.Gosched() {
				owner.Engine.Poll()
			}
			sender.Engine.Lock()
			check(t, world, owner, sender, transfer)
			return nil
		}, mpitest.Transports("self", "ucx"), mpitest.DPU("off"), mpitest.Setting(settings.Rendezvous, "put"))
	})
}

//go:norace
func peek(b []byte) byte { return b[0] }

func windowAppend(ctx context.Context, world *mpi.Comm, buf []byte) (transfer, error) {
	w, err := osc.Create(ctx, world, buf)
	return transfer{
		send:    func() error { return errors.Join(w.Append(ctx, buf, 0), w.Close(ctx)) },
		release: func() error { return w.Close(ctx) },
	}, err
}

func TestClosingSaysThatALostRankMayStillAppendToAWindow(t *testing.T) {
	lostSender(t, windowAppend)
}

func TestALostRankHasNoAccessWithoutADevice(t *testing.T) {
	t.Setenv(settings.UCXSoftwareRMA, "")
	midTransfer(t, windowAppend, func(t *testing.T, world *mpi.Comm, owner, sender *rank.Rank, transfer transfer) {
		part(owner, sender)
		assert.NotErrorIs(t, transfer.release(), mpi.ErrMemoryInUse)
		assert.NotErrorIs(t, world.Close(cancelled()), mpi.ErrMemoryInUse)
	})
}

func TestTheWorldSaysThatALostRankMayStillAppendToAnOpenWindow(t *testing.T) {
	lostSender(t, func(ctx context.Context, world *mpi.Comm, buf []byte) (transfer, error) {
		appending, err := windowAppend(ctx, world, buf)
		return transfer{send: appending.send}, err
	})
}

// A log is rank 0's client, and the region that rank 1 appends to.
type log struct {
	worker *dpu.Worker
	client *dpu.Client
	data   dpu.Region
}

// open makes the log on rank 0, and returns its client's id and its tail on both ranks.
func (l *log) open(ctx context.Context, world *mpi.Comm, buf []byte) (uint64, dpu.Tail, error) {
	var err error
	l.worker, err = world.Worker(ctx)
	if err != nil {
		return 0, dpu.Tail{}, err
	}
	l.client, err = l.worker.NewClient(ctx)
	if err != nil {
		return 0, dpu.Tail{}, err
	}
	word := make([]uint64, 1)
	_, queueErr := l.client.CreateQueue(ctx, l.worker.RankAddress(1))
	pointer, pointerErr := dpu.Register(ctx, l.client, word)
	l.data, err = dpu.Register(ctx, l.client, buf)
	atomic.StoreUint64(&word[0], l.data.Address)
	shared := []uint64{l.client.ID(), pointer.Address, pointer.Key, l.data.Key}
	err = errors.Join(queueErr, pointerErr, err, mpi.Bcast(ctx, world, shared, 0))
	return shared[0], dpu.Tail{Address: shared[1], PointerKey: shared[2], DataKey: shared[3]}, err
}

func TestClosingSaysThatALostRankMayStillAppendToARegion(t *testing.T) {
	for name, release := range map[string]func(context.Context, *log) error{
		"region":    func(ctx context.Context, l *log) error { return l.client.Deregister(ctx, l.data) },
		"client":    func(ctx context.Context, l *log) error { return l.client.Close(ctx) },
		"worker":    func(ctx context.Context, l *log) error { return l.worker.Close(ctx) },
		"cancelled": func(_ context.Context, l *log) error { return l.client.Close(cancelled()) },
	} {
		t.Run(name, func(t *testing.T) {
			lostSender(t, func(ctx context.Context, world *mpi.Comm, buf []byte) (transfer, error) {
				l := new(log)
				id, tail, err := l.open(ctx, world, buf)
				if err != nil {
					return transfer{}, err
				}
				conn, err := l.worker.Connect(0, id)
				return transfer{
					send:    func() error { return errors.Join(conn.Append(ctx, buf, tail, 0), conn.Flush(ctx)) },
					release: func() error { return release(ctx, l) },
				}, err
			})
		})
	}
}

// A receipt is a tagged receive into mapped memory.
type receipt struct {
	worker  *dpu.Worker
	buf     []byte
	request dpu.Request
}

func wait(ctx context.Context, r dpu.Request) error {
	_, err := r.Wait(ctx)
	return err
}

func TestALostRankMayStillWriteToAMappedBuffer(t *testing.T) {
	for name, release := range map[string]func(context.Context, receipt) error{
		"wait":      func(ctx context.Context, r receipt) error { return wait(ctx, r.request) },
		"unmap":     func(ctx context.Context, r receipt) error { return dpu.Unmap(ctx, r.worker, r.buf) },
		"worker":    func(ctx context.Context, r receipt) error { return r.worker.Close(ctx) },
		"cancelled": func(_ context.Context, r receipt) error { return r.worker.Close(cancelled()) },
		"worker after a cancelled unmap": func(ctx context.Context, r receipt) error {
			_ = dpu.Unmap(cancelled(), r.worker, r.buf) // its answer comes too late
			return r.worker.Close(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) { lostSender(t, taggedMessage(release)) })
	}
}

func TestTheWorldSaysThatAStoppedRankMayStillWriteToAMappedBuffer(t *testing.T) {
	midTransfer(t, taggedMessage(nil), func(t *testing.T, world *mpi.Comm, owner, sender *rank.Rank, _ transfer) {
		owner.Engine.Unlock()
		assert.ErrorIs(t, world.Close(cancelled()), mpi.ErrMemoryInUse)
		sender.Process.Fail(0, errSilent)
		sender.Engine.Unlock()
	})
}

func taggedMessage(release func(context.Context, receipt) error) setup {
	return func(ctx context.Context, world *mpi.Comm, buf []byte) (transfer, error) {
		w, err := world.Worker(ctx)
		if err != nil {
			return transfer{}, err
		}
		r := receipt{worker: w, buf: buf}
		err = dpu.Map(ctx, w, buf)
		if world.Rank() == 0 {
			r.request = dpu.Irecv(w, buf, 0, 0, 0)
		}
		return transfer{
			send:    func() error { return wait(ctx, dpu.Isend(w, buf, 0, 0, 0)) },
			release: func() error { return release(ctx, r) },
		}, err
	}
}
