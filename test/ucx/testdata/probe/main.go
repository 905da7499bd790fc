// Probe does, on two ranks, the thing that its argument names.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

var probes = map[string]func(context.Context, *mpi.Comm){
	"nil": nilDereference, "hup": handledHangUp, "nohup": ignoredHangUp, "profile": profile, "gc": collections,
	"large": large, "death": death, "idle": idle,
}

func main() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		exchange(ctx, world, 1, 8)
		probes[os.Args[1]](ctx, world)
		if world.Rank() == 0 {
			fmt.Println("ok")
		}
		return nil
	})
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func require(good bool, what string) {
	if !good {
		panic(what)
	}
}

// exchange swaps fresh buffers with the other rank.
func exchange(ctx context.Context, world *mpi.Comm, seed byte, size int) {
	other := 1 - world.Rank()
	got := make([]byte, size)
	check(mpi.WaitAll(ctx, mpi.Irecv(world, got, other, 0), mpi.Isend(world, bytes.Repeat([]byte{seed + byte(other)}, size), other, 0)))
	require(bytes.Count(got, []byte{seed + byte(world.Rank())}) == size, "wrong data")
}

var nowhere *int

func nilDereference(ctx context.Context, world *mpi.Comm) {
	defer func() {
		_, ok := recover().(runtime.Error)
		require(ok, "no panic")
		exchange(ctx, world, 2, 8)
	}()
	*nowhere = 1
}

func handledHangUp(ctx context.Context, world *mpi.Comm) {
	hup := make(chan os.Signal, 1)
	signal.Notify(hup, syscall.SIGHUP)
	check(syscall.Kill(os.Getpid(), syscall.SIGHUP))
	<-hup
	exchange(ctx, world, 2, 8)
}

func ignoredHangUp(context.Context, *mpi.Comm) {
	require(signal.Ignored(syscall.SIGHUP), "SIGHUP is no longer ignored")
}

func profile(ctx context.Context, world *mpi.Comm) {
	var out bytes.Buffer
	check(pprof.StartCPUProfile(&out))
	for i := range 100 {
		exchange(ctx, world, byte(i), 1<<20)
	}
	pprof.StopCPUProfile()
	if world.Rank() == 0 {
		check(os.WriteFile(os.Args[2], out.Bytes(), 0o644))
	}
}

// collections gives the pages of registered memory back to the kernel, and then uses their addresses again.
func collections(ctx context.Context, world *mpi.Comm) {
	const size = 1 << 20
	for i := range 10 {
		exchange(ctx, world, byte(i), size)
		win, err := osc.Create(ctx, world, make([]byte, size))
		check(err)
		debug.FreeOSMemory()
		check(win.Put(ctx, bytes.Repeat([]byte{byte(i + 1)}, size), 1-world.Rank(), 0))
		check(win.Fence(ctx))
		require(bytes.Count(win.Local(), []byte{byte(i + 1)}) == size, "a put went astray")
		check(win.Close(ctx))
		debug.FreeOSMemory()
	}
}

func large(ctx context.Context, world *mpi.Comm) { exchange(ctx, world, 2, 20_000_000) }

// death needs the transport itself to notice: a get in UCX's hands ends only when UCX ends it.
func death(ctx context.Context, world *mpi.Comm) {
	win, err := osc.Create(ctx, world, make([]byte, 8<<20))
	check(err)
	dst := make([]byte, 8<<20)
	if world.Rank() == 1 {
		_, err = mpi.Recv(ctx, world, dst, 0, 0)
		check(errors.Join(err, syscall.Kill(os.Getpid(), syscall.SIGKILL)))
		select {}
	}
	check(win.Get(ctx, dst, 1, 0))
	for err = mpi.Send(ctx, world, dst[:1], 1, 0); err == nil; {
		err = win.Get(ctx, dst, 1, 0)
	}
	fmt.Println("get:", errors.Is(err, mpi.ErrPeerFailed))
	_, err = mpi.Recv(ctx, world, dst, 1, 0)
	fmt.Println("receive:", errors.Is(err, mpi.ErrPeerFailed))
	os.Exit(0)
}

// idle has rank 0 wait for a second, which it must spend asleep.
func idle(ctx context.Context, world *mpi.Comm) {
	var before, after syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	if world.Rank() == 1 {
		time.Sleep(time.Second)
	}
	check(world.Barrier(ctx))
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	used := time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
	require(used < 200*time.Millisecond, fmt.Sprint("waiting took ", used, " of CPU time"))
}
