package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

// everyFunction returns the API's functions and methods by name, but for those that end the process.
func everyFunction() map[string]reflect.Value {
	type T = int64
	all := map[string]reflect.Value{}
	for name, f := range map[string]any{
		"Send": mpi.Send[T], "Ssend": mpi.Ssend[T], "Recv": mpi.Recv[T], "RecvAlloc": mpi.RecvAlloc[T], "Sendrecv": mpi.Sendrecv[T],
		"Isend": mpi.Isend[T], "Issend": mpi.Issend[T], "Irecv": mpi.Irecv[T], "Probe": mpi.Probe[T], "Iprobe": mpi.Iprobe[T],
		"WaitAll": mpi.WaitAll, "WaitAny": mpi.WaitAny, "NewGrid": mpi.NewGrid,
		"Bcast": mpi.Bcast[T], "Gather": mpi.Gather[T], "Gatherv": mpi.Gatherv[T], "Scatter": mpi.Scatter[T], "Scatterv": mpi.Scatterv[T],
		"Allgather": mpi.Allgather[T], "Allgatherv": mpi.Allgatherv[T], "Alltoall": mpi.Alltoall[T], "Alltoallv": mpi.Alltoallv[T],
		"Allreduce": mpi.Allreduce[T], "AllreduceFunc": mpi.AllreduceFunc[T], "Reduce": mpi.Reduce[T], "ReduceFunc": mpi.ReduceFunc[T],
		"Scan": mpi.Scan[T], "ScanFunc": mpi.ScanFunc[T], "Exscan": mpi.Exscan[T], "ExscanFunc": mpi.ExscanFunc[T],
		"ReduceScatter": mpi.ReduceScatter[T], "ReduceScatterFunc": mpi.ReduceScatterFunc[T], "ReduceScatterv": mpi.ReduceScatterv[T],
		"Ibcast": mpi.Ibcast[T], "Igather": mpi.Igather[T], "Igatherv": mpi.Igatherv[T], "Iscatter": mpi.Iscatter[T], "Iscatterv": mpi.Iscatterv[T],
		"Iallgather": mpi.Iallgather[T], "Iallgatherv": mpi.Iallgatherv[T], "Ialltoall": mpi.Ialltoall[T], "Ialltoallv": mpi.Ialltoallv[T],
		"Iallreduce": mpi.Iallreduce[T], "Ireduce": mpi.Ireduce[T], "Iscan": mpi.Iscan[T], "Iexscan": mpi.Iexscan[T],
		"IreduceScatter": mpi.IreduceScatter[T], "IreduceScatterv": mpi.IreduceScatterv[T], "AllreduceSlices": mpi.AllreduceSlices[T],
		"IsendBox": mpi.IsendBox[T], "IrecvBox": mpi.IrecvBox[T], "NewHalo": mpi.NewHalo[T], "Blocks": mpi.Blocks[T],
		"SendValue": mpi.SendValue[any], "RecvValue": mpi.RecvValue[any], "BcastValue": mpi.BcastValue[any], "GatherValue": mpi.GatherValue[any],
		"ScatterValue": mpi.ScatterValue[T], "AllgatherValue": mpi.AllgatherValue[**T], "AlltoallValue": mpi.AlltoallValue[T],
		"osc.Allocate": osc.Allocate[T], "osc.Create": osc.Create[T], "osc.NewQueue": osc.NewQueue[T], "osc.WaitAll": osc.WaitAll,
		"dpu.Allocate": dpu.Allocate[T], "dpu.Register": dpu.Register[T], "dpu.Map": dpu.Map[T], "dpu.Unmap": dpu.Unmap[T],
		"dpu.Isend": dpu.Isend[T], "dpu.Irecv": dpu.Irecv[T],
	} {
		all[name] = reflect.ValueOf(f)
	}
	for _, receiver := range []any{
		&mpi.Comm{}, &mpi.Grid{}, &mpi.Halo[T]{}, mpi.Request{}, &osc.Window[T]{}, &osc.Queue[T]{}, osc.Request{},
		&dpu.Worker{}, &dpu.Client{}, &dpu.Conn{}, dpu.Request{},
	} {
		for m := range reflect.TypeOf(receiver).Methods() {
			// What a grid embeds is the communicator's.
			_, ofComm := reflect.TypeFor[*mpi.Comm]().MethodByName(m.Name)
			if _, ofGrid := receiver.(*mpi.Grid); m.Name != "Abort" && (!ofGrid || !ofComm) {
				all[fmt.Sprintf("%T.%s", receiver, m.Name)] = m.Func
			}
		}
	}
	return all
}

// An arguments makes the arguments of one call, in a world of one.
type arguments struct {
	t     *testing.T
	ctx   context.Context
	world *mpi.Comm
}

func made[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

// good returns a value with which a call gets as far as it can.
func (a arguments) good(t reflect.Type) any {
	switch reflect.Zero(t).Interface().(type) {
	case *mpi.Comm:
		return a.world
	case *mpi.Grid:
		return made(mpi.NewGrid(a.ctx, a.world, []int{1}, []bool{true}))
	case mpi.Request:
		return mpi.Irecv(a.world, []int64{0}, 0, 0)
	case []mpi.Request:
		return []mpi.Request{mpi.Irecv(a.world, []int64{0}, 0, 0)}
	case mpi.Box:
		return mpi.Box{Dims: []int{1}, Start: []int{0}, Count: []int{1}}
	case *mpi.Halo[int64]:
		return made(mpi.NewHalo[int64](a.ctx, made(mpi.NewGrid(a.ctx, a.world, []int{1}, []bool{true})), []int{1}, 0, true))
	case mpi.Op:
		return mpi.Sum
	case *osc.Window[int64]:
		return made(osc.Allocate[int64](a.ctx, a.world, 4))
	case *osc.Queue[int64]:
		return made(osc.NewQueue(a.ctx, a.world, func(*osc.Queue[int64], []int64) error { return nil }))
	case osc.LockMode:
		return osc.Shared
	case osc.Strides:
		return osc.Strides{Count: 1, Len: 1}
	case *dpu.Worker:
		return made(a.world.Worker(a.ctx))
	case *dpu.Client:
		return made(made(a.world.Worker(a.ctx)).NewClient(a.ctx))
	case *dpu.Conn:
		return made(made(a.world.Worker(a.ctx)).Connect(0, 1))
	case dpu.Request:
		return dpu.Irecv(made(a.world.Worker(a.ctx)), []int64{0}, 0, 0, 0)
	case [][]int64:
		return [][]int64{{0}}
	case func(a, b int64) int64:
		return func(a, _ int64) int64 { return a }
	case func(*osc.Queue[int64], []int64) error:
		return func(*osc.Queue[int64], []int64) error { return nil }
	}
	switch {
	case t == reflect.TypeFor[context.Context]():
		ctx, cancel := context.WithTimeout(a.ctx, time.Millisecond)
		a.t.Cleanup(cancel)
		return ctx
	case t.Kind() == reflect.Slice:
		return reflect.MakeSlice(t, 1, 1).Interface()
	}
	return nil
}

// bad returns the suspect values of a type. nil stands for its zero value.
func bad(t reflect.Type) []any {
	const most, least = math.MaxInt, math.MinInt
	switch reflect.Zero(t).Interface().(type) {
	case int:
		return []any{-1, -2, most, least, most / 8}
	case []int:
		return []any{nil, []int{most}, []int{least}, []int{0, 0}}
	case mpi.Op:
		return []any{nil, mpi.Op(255), mpi.NoOp}
	case osc.Strides:
		return []any{
			nil, osc.Strides{Count: -1, Len: 1}, osc.Strides{Count: 1, Len: -1}, osc.Strides{Count: most, Len: most, Local: most, Remote: most},
			osc.Strides{Count: 3, Len: 1, Local: most, Remote: most}, osc.Strides{Count: 2, Local: least, Remote: least}, osc.Strides{Count: most},
		}
	case []osc.Option:
		return []any{[]osc.Option{osc.QueueSize(most)}, []osc.Option{osc.QueueSize(least)}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return []any{nil, reflect.New(t.Elem()).Interface()}
	case reflect.Slice:
		return []any{nil, reflect.MakeSlice(t, 5, 5).Interface()}
	}
	return []any{nil}
}

// callWith calls f in a job of its own, with good arguments but for one, and returns the error among its results.
func callWith(t *testing.T, f reflect.Value, at int, value any, opts ...mpitest.Option) (err error) {
	t.Helper()
	mpitest.Run(t, 1, func(ctx context.Context, world *mpi.Comm) error {
		in := make([]reflect.Value, f.Type().NumIn())
		for i := range in {
			v := value
			if i != at {
				v = arguments{t, ctx, world}.good(f.Type().In(i))
			}
			in[i] = reflect.ValueOf(v)
			if v == nil {
				in[i] = reflect.Zero(f.Type().In(i))
			}
		}
		call := f.Call
		if f.Type().IsVariadic() {
			call = f.CallSlice
		}
		if out := call(in); len(out) > 0 {
			err, _ = out[len(out)-1].Interface().(error)
		}
		return nil
	}, append(opts, mpitest.Transports("self"), mpitest.DPU(settings.DPUOff), mpitest.Timeout(10*time.Second))...)
	return err
}

func TestNoArgumentMakesACallPanic(t *testing.T) {
	for name, f := range everyFunction() {
		t.Run(name, func(t *testing.T) {
			for at := range f.Type().NumIn() {
				for _, value := range bad(f.Type().In(at)) {
					// Counting keeps windows off their fast paths.
					for _, counting := range []string{"0", "1"} {
						err := callWith(t, f, at, value, mpitest.Setting(settings.Stats, counting))
						if err != nil {
							assert.Regexp(t, `^(mpi|osc|dpu): [A-Z]`, err.Error(), "argument %d is %#v", at, value)
						}
					}
				}
			}
		})
	}
}

func TestNilContextCountsAsEnded(t *testing.T) {
	var none context.Context
	assert.EqualError(t, second(mpi.Init(none)), "mpi: Init: nil context")
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		assert.EqualError(t, second(mpi.Irecv(world, []int{0}, 0, 0).Wait(none)), "mpi: Irecv from rank 0: nil context")
		assert.EqualError(t, world.Close(none), "mpi: Close: nil context")
		w, err := osc.Allocate[int](ctx, world, 1)
		require.NoError(t, err)
		assert.EqualError(t, w.Put(none, []int{1}, 0, 0), "osc: Put to rank 0: nil context")
		failsEverywhere(ctx, t, world, "nil context", func(c *mpi.Comm) error {
			return c.Barrier([]context.Context{none, ctx}[c.Rank()])
		})
		return errors.Join(w.Close(ctx), world.Barrier(ctx))
	})
}
