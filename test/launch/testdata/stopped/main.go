// Stopped has rank 0 stop rank 1 with SIGSTOP at the point that its argument names, and let it go on later.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

const size = 8 << 20

func main() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		pid := []int{os.Getpid()}
		check(mpi.Bcast(ctx, world, pid, 1))
		if os.Args[1] == "map" {
			return mapWindow(ctx, world, pid[0])
		}
		w, err := osc.Create(ctx, world, make([]byte, size))
		check(err)
		src := bytes.Repeat([]byte{1}, size)
		put := func() error { return errors.Join(w.Put(ctx, src, 0, 0), w.Flush(ctx, 0)) }
		if world.Rank() == 1 {
			check(put())
		}
		check(world.Barrier(ctx))
		switch {
		case os.Args[1] == "end":
			return closeWorld(ctx, world, pid[0])
		case world.Rank() == 0:
			closeWindow(ctx, world, w, pid[0])
		default:
			for put() == nil {
				continue
			}
			require(w.Close(ctx) != nil, "the origin's Close succeeded")
			check(world.Barrier(ctx))
		}
		return nil
	})
}

// closeWindow reuses the slice if Close allows that, and otherwise drops it and allocates anew.
func closeWindow(ctx context.Context, world *mpi.Comm, w *osc.Window[byte], origin int) {
	time.Sleep(20 * time.Millisecond) // so that the signal meets a write
	stop(origin)
	brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	err := w.Close(brief)
	require(errors.Is(err, context.DeadlineExceeded), fmt.Sprint("Close returned ", err))
	var mine [][]byte
	if !errors.Is(err, mpi.ErrMemoryInUse) {
		mine = append(mine, w.Local())
		clear(w.Local())
	}
	runtime.GC()
	for range 4 {
		mine = append(mine, make([]byte, size))
	}
	check(syscall.Kill(origin, syscall.SIGCONT))
	check(world.Barrier(ctx))
	for _, b := range mine {
		require(bytes.IndexByte(b, 1) < 0, "a write landed after Close")
	}
	fmt.Println("ok")
}

// closeWorld leaves the window open, and stops the origin while that waits for rank 0 to finish.
func closeWorld(ctx context.Context, world *mpi.Comm, origin int) error {
	if world.Rank() == 1 {
		return nil
	}
	_, err := mpi.Recv[byte](ctx, world, nil, 1, 0)
	require(errors.Is(err, mpi.ErrClosed), fmt.Sprint("the receive returned ", err))
	time.Sleep(100 * time.Millisecond) // if the origin has yet to tell the launcher, Close waits until it goes on
	stop(origin)
	resume := func() { _ = syscall.Kill(origin, syscall.SIGCONT) } // the second time it may have exited
	time.AfterFunc(3*time.Second, resume)
	defer resume()
	if err := world.Close(ctx); err != nil {
		return err
	}
	fmt.Println("ok")
	return nil
}

// mapWindow stops the owner before the first access to its part of a window.
func mapWindow(ctx context.Context, world *mpi.Comm, owner int) error {
	w, err := osc.Allocate[byte](ctx, world, 1)
	check(err)
	check(world.Barrier(ctx))
	if world.Rank() == 0 {
		stop(owner)
		brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		err = w.Put(brief, []byte{1}, 1, 0)
		require(errors.Is(err, context.DeadlineExceeded), fmt.Sprint("Put returned ", err))
		time.AfterFunc(2*time.Second, func() { // longer than shm.ImportTimeout
			check(w.Put(ctx, []byte{1}, 0, 0)) // the waiting View must not hold the rank up
			check(syscall.Kill(owner, syscall.SIGCONT))
		})
		view, err := w.View(1)
		check(err)
		require(view[0] == 0, "the failed Put has landed")
		fmt.Println("ok")
	}
	return w.Close(ctx)
}

// stop returns once every thread of a process has stopped.
func stop(pid int) {
	check(syscall.Kill(pid, syscall.SIGSTOP))
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	check(err)
	for _, thread := range threads {
		for {
			status, err := os.ReadFile(thread)
			if err != nil || bytes.Contains(status, []byte("(stopped)")) {
				break
			}
			time.Sleep(time.Millisecond)
		}
	}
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
