//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/osc"
)

func peakMemory() (kB int) {
	_, rest, _ := strings.Cut(string(get(os.ReadFile("/proc/self/status"))), "VmHWM:")
	get(fmt.Sscan(rest, &kB))
	return kB << 10
}

// watchMemory returns a check that resident memory has never grown by more than the buffer setting.
func watchMemory() func() {
	limit, before := get(settings.FromEnviron(os.Environ()).Size(settings.Buffer, 64<<20)), peakMemory()
	return func() {
		grown := peakMemory() - before
		fmt.Fprintf(os.Stderr, "resident memory grew by %d KiB\n", grown>>10)
		check(grown <= limit, "resident memory grew by %d bytes, and the cap is %d", grown, limit)
	}
}

// floodSleeper sends rank 0 far more than it may hold. The arguments give the messages' number and length.
func floodSleeper(ctx context.Context, world *mpi.Comm) error {
	count, buf := get(strconv.Atoi(os.Args[2])), make([]int, get(strconv.Atoi(os.Args[3])))
	must(world.Barrier(ctx))
	defer watchMemory()()
	if world.Rank() != 0 {
		for i := range count {
			buf[len(buf)-1] = i
			must(mpi.Send(ctx, world, buf, 0, 0))
		}
		return nil
	}
	time.Sleep(300 * time.Millisecond)
	next := make([]int, world.Size())
	for range count * (world.Size() - 1) {
		from := get(mpi.Recv(ctx, world, buf, mpi.AnySource, 0)).Source
		check(buf[len(buf)-1] == next[from], "message %d of rank %d came as number %d", buf[len(buf)-1], from, next[from])
		next[from]++
	}
	return nil
}

// floodWorker starts on cue, says when it is held up, and ends on another cue.
func floodWorker(ctx context.Context, world *mpi.Comm) error {
	const rounds, width, recordSize = 4000, 1024, 16
	sums := get(osc.Allocate[int](ctx, world, width))
	log := get(osc.Allocate[int](ctx, world, rounds*recordSize))
	next := (world.Rank() + 1) % world.Size()
	ones, offsets := slices.Repeat([]int{1}, width), make([]int, width)
	for i := range offsets {
		offsets[i] = i
	}
	defer watchMemory()()
	ready(world)
	<-cues
	var done atomic.Int64
	go func() {
		for last := int64(-1); last != done.Load(); time.Sleep(100 * time.Millisecond) {
			last = done.Load()
		}
		if done.Load() < rounds {
			fmt.Println("held up")
		}
	}()
	for i := range rounds {
		must(sums.Scatter(ctx, ones, next, offsets, mpi.Sum))
		must(log.Append(ctx, slices.Repeat([]int{i}, recordSize), next))
		done.Add(1)
	}
	must(sums.Fence(ctx))
	must(log.Fence(ctx))
	check(slices.Equal(sums.Local(), slices.Repeat([]int{rounds}, width)), "scatters were lost")
	check(len(log.Appended()) == rounds*recordSize && slices.IsSorted(log.Appended()), "appends were lost")
	fmt.Println("drained")
	<-cues
	return nil
}

func reverseTags(ctx context.Context, world *mpi.Comm) error {
	const count, words = 10_000, 128
	other := 1 - world.Rank()
	requests := make([]mpi.Request, count)
	for tag := range requests {
		requests[tag] = mpi.Isend(world, slices.Repeat([]int{tag}, words), other, tag)
	}
	buf := make([]int, words)
	for tag := count - 1; tag >= 0; tag-- {
		get(mpi.Recv(ctx, world, buf, other, tag))
		check(buf[0] == tag && buf[words-1] == tag, "tag %d brought %d", tag, buf[0])
	}
	return mpi.WaitAll(ctx, requests...)
}

func floodEachOther(ctx context.Context, world *mpi.Comm) error {
	const records = 250
	other := 1 - world.Rank()
	data := get(osc.Create(ctx, world, slices.Repeat([]int{world.Rank()}, 1<<17)))
	log := get(osc.Allocate[int](ctx, world, 4<<20))
	var flood sync.WaitGroup
	for _, size := range []int{1, 100, 5000, 1 << 17, 1 << 17} {
		flood.Go(func() {
			buf := make([]int, size)
			for range min(500, 2<<20/size) {
				buf[size-1] = -1
				must(data.Get(ctx, buf, other, 0))
				check(buf[size-1] == other, "a get brought %d", buf[size-1])
			}
		})
	}
	for i := range records {
		must(log.Append(ctx, record(other, i), other))
	}
	flood.Wait()
	must(log.Fence(ctx))
	check(countRecords(log.Appended(), 2)[world.Rank()] == records, "appends were lost")
	return data.Close(ctx)
}
