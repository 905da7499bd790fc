package device_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/dpu"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/osc"
)

var windowProc = osc.NewProc("device_test.add", func(part []int, _, arg int) int {
	part[0] += arg
	return part[0]
})

// A windowRefusal is a call that has failed, and the name that its error must have.
type windowRefusal struct {
	op  string
	err error
}

func checkWindowRefusals(t *testing.T, kind btl.MemoryKind, refusals []windowRefusal) {
	t.Helper()
	for _, r := range refusals {
		assert.ErrorIs(t, r.err, btl.ErrMemoryKind, r.op)
		assert.ErrorContains(t, r.err, r.op)
		assert.ErrorContains(t, r.err, kind.String()+" memory", r.op)
	}
}

func windowError[T any](_ T, err error) error { return err }

func TestWindowCallsThatRefuseArgumentsOnADevice(t *testing.T) {
	t.Parallel()
	eachDevice(t, func(t *testing.T, d device.Device) {
		testjob.Each(t, windowTransports, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
			dev, host, to := upload(t, d, []int{0, 1}), []int{0, 1}, 1-world.Rank()
			_, kind := device.Of(dev)
			column := osc.Strides{Count: 2, Len: 1, Local: 1, Remote: 2}
			for _, open := range []func() (*osc.Window[int], error){
				func() (*osc.Window[int], error) { return osc.Allocate[int](ctx, world, 4) },
				func() (*osc.Window[int], error) { return osc.Allocate[int](ctx, world, 4, osc.Resident()) },
				func() (*osc.Window[int], error) { return osc.Create(ctx, world, make([]int, 4)) },
			} {
				w, err := open()
				if err != nil {
					return err
				}
				// These open the fast paths, where the window has them.
				err = w.Accumulate(ctx, []int{1, 2, 3, 4}, to, 0, mpi.Sum)
				_ = windowProc.Send(ctx, w, []int{0}, to)
				checkWindowRefusals(t, kind, []windowRefusal{
					{"Accumulate", w.Accumulate(ctx, dev, to, 0, mpi.Sum)},
					{"GetAccumulate", w.GetAccumulate(ctx, dev, host, to, 0, mpi.Sum)},
					{"GetAccumulate", w.GetAccumulate(ctx, host, dev, to, 0, mpi.Sum)},
					{"GetAccumulate", w.GetAccumulate(ctx, dev, dev, to, 0, mpi.Sum)},
					{"GetAccumulate", w.GetAccumulate(ctx, nil, dev, to, 0, mpi.NoOp)},
					{"Scatter", w.Scatter(ctx, dev, to, host, mpi.Sum)},
					{"Scatter", w.Scatter(ctx, host, to, dev, mpi.Sum)},
					{"Gather", w.Gather(ctx, dev, to, host)},
					{"Gather", w.Gather(ctx, host, to, dev)},
					{"Igather", w.Igather(dev, to, host).Wait(ctx)},
					{"Igather", w.Igather(host, to, dev).Wait(ctx)},
					{"PutStrided", w.PutStrided(ctx, dev, to, 0, column)},
					{"GetStrided", w.GetStrided(ctx, dev, to, 0, column)},
					{"Post", w.Post(ctx, dev...)},
					{"Start", w.Start(ctx, dev...)},
					{"Send", windowProc.Send(ctx, w, dev, to)},
					{"Call", windowProc.Call(ctx, w, dev, host, to)},
					{"Call", windowProc.Call(ctx, w, host, dev, to)},
					{"Icall", windowProc.Icall(w, dev, host, to).Wait(ctx)},
					{"Icall", windowProc.Icall(w, host, dev, to).Wait(ctx)},
				})
				assert.ErrorIs(t, w.Put(ctx, dev, to, 3), osc.ErrRange)
				got := make([]int, 4)
				err = errors.Join(err, w.Put(ctx, dev, mpi.NoRank, 0), w.Append(ctx, dev, mpi.NoRank), w.Accumulate(ctx, dev[:0], to, 0, mpi.Sum),
					w.Post(ctx, to), w.Start(ctx, to), w.Complete(ctx), w.Wait(ctx), w.Get(ctx, got, to, 0), w.Close(ctx))
				assert.Equal(t, []int{1, 2, 3, 4}, got)
				if err != nil {
					return err
				}
			}
			consumed := 0
			q, err := osc.NewQueue(ctx, world, func(*osc.Queue[int], []int) error { consumed++; return nil })
			err = errors.Join(err, q.Push(ctx, host, to), q.Emit(host, to))
			checkWindowRefusals(t, kind, []windowRefusal{{"Push", q.Push(ctx, dev, to)}, {"Emit", q.Emit(dev, to)}})
			err = errors.Join(err, q.Close(ctx))
			assert.Equal(t, 2, consumed)
			return err
		})
	})
}

func TestWindowCallsThatRefuseAPartOnADevice(t *testing.T) {
	t.Parallel()
	eachDevice(t, func(t *testing.T, d device.Device) {
		testjob.Each(t, windowTransports, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
			dev, host := upload(t, d, []int{5, 6}), []int{0, 1}
			_, kind := device.Of(dev)
			w, err := osc.Create(ctx, world, [][]int{dev, {0, 0}}[world.Rank()], osc.NICAtomics())
			if err != nil {
				return err
			}
			checkWindowRefusals(t, kind, []windowRefusal{
				{"Accumulate", w.Accumulate(ctx, host, 0, 0, mpi.Sum)},
				{"GetAccumulate", w.GetAccumulate(ctx, nil, host, 0, 0, mpi.NoOp)},
				{"FetchOp", windowError(w.FetchOp(ctx, 1, 0, 0, mpi.Sum))},
				{"CompareSwap", windowError(w.CompareSwap(ctx, 5, 1, 0, 0))},
				{"Scatter", w.Scatter(ctx, host, 0, host, mpi.Sum)},
				{"Gather", w.Gather(ctx, make([]int, 2), 0, host)},
				{"Igather", w.Igather(make([]int, 2), 0, host).Wait(ctx)},
			})
			err = errors.Join(w.Accumulate(ctx, []int{1, 2}, 1, 0, mpi.Sum), w.Fence(ctx))
			assert.Equal(t, [][]int{{5, 6}, {2, 4}}[world.Rank()], download(t, w.Local()))
			if view, viewErr := w.View(0); world.Rank() == 0 {
				assert.Equal(t, []int{5, 6}, download(t, view))
			} else {
				assert.ErrorIs(t, viewErr, osc.ErrNotMapped)
			}
			return errors.Join(err, w.Close(ctx))
		})
	})
}

func TestPackageDPURefusesADevice(t *testing.T) {
	t.Parallel()
	eachDevice(t, func(t *testing.T, d device.Device) {
		testjob.Each(t, windowTransports[:1], 1, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
			dev := upload(t, d, pattern(100, 1))
			_, kind := device.Of(dev)
			w, err := world.Worker(ctx)
			if err != nil {
				return err
			}
			client, clientErr := w.NewClient(ctx)
			conn, connErr := w.Connect(0, client.ID())
			checkWindowRefusals(t, kind, []windowRefusal{
				{"Map", dpu.Map(ctx, w, dev)},
				{"Unmap", dpu.Unmap(ctx, w, dev)},
				{"Isend", windowError(dpu.Isend(w, dev, 0, 0, 0).Wait(ctx))},
				{"Irecv", windowError(dpu.Irecv(w, dev, 0, 0, 0).Wait(ctx))},
				{"Register", windowError(dpu.Register(ctx, client, dev))},
				{"CreateQueue", windowError(client.CreateQueue(ctx, dev))},
				{"Append", conn.Append(ctx, dev, dpu.Tail{}, 0)},
				{"Scatter", conn.Scatter(ctx, []dpu.Write{{Data: []byte{1}}, {Data: dev}}, 0)},
			})
			return errors.Join(clientErr, connErr, windowError(client.CreateQueue(ctx, w.RankAddress(0))), conn.Flush(ctx), w.Close(ctx))
		})
	})
}
