// Procedures checks resident windows and procedures between real processes. It is apart from the suite because having
// procedures changes which worker a program gets.
//
// Each rank prints what it finds out about its worker, and rank 0 then prints "all cases passed".
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

var (
	step    = flag.Int64("step", 1, "what count adds")
	name    = flag.String("name", "echo", "the name of the procedure that is called last")
	narrow  = flag.Bool("narrow", false, "give that procedure other types")
	endless = flag.Bool("endless", false, "have rank 0 call a procedure on the last rank that does not return")
	early   = flag.String("early", "", "what to do before Init where there is no input: exit, hang or clearenv")
	killed  = flag.String("killed", "", "kill the last rank in a lock or a put, and have the others go on")
)

// A place is what a procedure sees of its process.
type place struct {
	Arch [8]byte
	PID  int
	// Ranked says that a launcher's variables are set.
	Ranked bool
	// Deaf says that a process started from here would ignore SIGTERM.
	Deaf bool
	Step int64
}

var (
	count = osc.NewProc("count", func(part []int64, _ int, at int32) int64 {
		part[at] += *step
		return part[at]
	})
	sign = osc.NewProc("sign", func(part []int64, from int, digit int64) struct{} {
		part[1+from] = part[1+from]*10 + digit
		return struct{}{}
	})
	locate = osc.NewProc("locate", func(_ []int64, from int, _ struct{}) (p place) {
		fmt.Println("a procedure prints for rank", from)
		copy(p.Arch[:], runtime.GOARCH)
		p.PID, p.Step = os.Getpid(), *step
		p.Ranked = os.Getenv("GORUN_RANK")+os.Getenv("GORUN_AGENT")+os.Getenv("PMI_FD")+os.Getenv("PMIX_NAMESPACE") != ""
		p.Deaf = signal.Ignored(syscall.SIGTERM)
		return p
	})
	spin = osc.NewProc("spin", func([]int64, int, struct{}) struct{} {
		fmt.Println("spinning")
		for {
			time.Sleep(time.Hour)
		}
	})
)

type window = osc.Window[int64]

func main() {
	flag.Parse()
	if *early != "" {
		beforeInit()
	}
	declare := declareEcho[int64]
	if *narrow {
		declare = declareEcho[int32]
	}
	echo := declare()
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		if *killed != "" {
			return survive(ctx, world)
		}
		w, err := osc.Allocate[int64](ctx, world, 1+world.Size(), osc.Resident())
		if err != nil {
			return err
		}
		for _, check := range []func(context.Context, *mpi.Comm, *window) error{hang, report, tickets, order, access, echo} {
			if err := check(ctx, world, w); err != nil {
				return err
			}
			if err := w.Fence(ctx); err != nil {
				return err
			}
		}
		if world.Rank() == 0 {
			fmt.Println("all cases passed")
		}
		return w.Close(ctx)
	})
}

// beforeInit is the start of a program that cannot do without its input.
func beforeInit() {
	if n, _ := os.Stdin.Read(make([]byte, 1)); n > 0 {
		return
	}
	fmt.Fprintln(os.Stderr, "no input")
	switch *early {
	case "hang":
		time.Sleep(time.Hour)
	case "clearenv":
		os.Clearenv()
		return
	}
	os.Exit(3)
}

func declareEcho[A int32 | int64]() func(context.Context, *mpi.Comm, *window) error {
	echo := osc.NewProc(*name, func(_ []int64, _ int, a A) A { return a })
	return func(ctx context.Context, world *mpi.Comm, w *window) error {
		got := make([]A, 2)
		if err := echo.Call(ctx, w, []A{4, 2}, got, next(world)); err != nil {
			return err
		}
		return equal("echo", got, []A{4, 2})
	}
}

func next(world *mpi.Comm) int { return (world.Rank() + 1) % world.Size() }

func equal[T comparable](what string, got, want []T) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s: got %.200s, want %.200s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
	return nil
}

func hang(ctx context.Context, world *mpi.Comm, w *window) error {
	if !*endless || world.Rank() != 0 {
		return nil
	}
	return spin.Call(ctx, w, make([]struct{}, 1), make([]struct{}, 1), world.Size()-1)
}

func report(ctx context.Context, world *mpi.Comm, w *window) error {
	var p [1]place
	if err := locate.Call(ctx, w, make([]struct{}, 1), p[:], world.Rank()); err != nil {
		return err
	}
	where := "apart"
	switch {
	case p[0].PID == os.Getpid():
		where = "inside"
	case p[0].Ranked:
		return errors.New("the worker has the environment of a rank")
	case p[0].Deaf:
		return errors.New("what a procedure starts would ignore SIGTERM")
	}
	fmt.Printf("worker %s, %s, step %d\n", where, bytes.TrimRight(p[0].Arch[:], "\x00"), p[0].Step)
	return nil
}

// tickets checks that calls from all ranks are atomic: each result is handed out once.
func tickets(ctx context.Context, world *mpi.Comm, w *window) error {
	const each = 20_000
	mine, all, want := make([]int64, each), make([]int64, each*world.Size()), make([]int64, each*world.Size())
	first := count.Icall(w, make([]int32, each/2), mine[:each/2], 0)
	if err := errors.Join(count.Call(ctx, w, make([]int32, each/2), mine[each/2:], 0), first.Wait(ctx)); err != nil {
		return err
	}
	if !slices.IsSorted(mine) {
		return errors.New("one rank's tickets went down")
	}
	if err := mpi.Allgather(ctx, world, mine, all); err != nil {
		return err
	}
	slices.Sort(all)
	for i := range want {
		want[i] = int64(i+1) * all[0] // the step is that of rank 0's worker
	}
	return equal("tickets", all, want)
}

// order checks that sent calls run in order, know their origin, and are done after a flush, even if one panics.
func order(ctx context.Context, world *mpi.Comm, w *window) error {
	to, got := next(world), make([]int64, 1)
	if err := count.Call(ctx, w, []int32{-1}, got, to); err == nil || !strings.Contains(err.Error(), "index out of range") {
		return fmt.Errorf("a procedure that panics gives the error %q", fmt.Sprint(err))
	}
	err := errors.Join(sign.Send(ctx, w, []int64{1, 2}, to), sign.Send(ctx, w, []int64{3}, to), w.Flush(ctx, to), w.Get(ctx, got, to, 1+world.Rank()))
	return errors.Join(err, equal("order", got, []int64{123}))
}

// access mixes the other operations on one element of every part.
func access(ctx context.Context, world *mpi.Comm, w *window) error {
	at := 1 + world.Rank()
	for to := range world.Size() {
		got := make([]int64, 2)
		err := errors.Join(w.Lock(ctx, to, osc.Exclusive), w.Put(ctx, []int64{100}, to, at), w.Flush(ctx, to),
			w.Accumulate(ctx, []int64{20}, to, at, mpi.Sum), w.Scatter(ctx, []int64{3}, to, []int{at}, mpi.Sum), w.Unlock(ctx, to),
			w.Gather(ctx, got[:1], to, []int{at}))
		if err != nil {
			return err
		}
		got[1], err = w.CompareSwap(ctx, 123, 0, to, at)
		if err := errors.Join(err, equal("access", got, []int64{123, 123})); err != nil {
			return err
		}
	}
	return nil
}
