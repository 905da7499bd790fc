//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

const victim = 1

func die() {
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

// dieSoon kills the victim in the middle of whatever it does next.
func dieSoon(world *mpi.Comm) {
	if world.Rank() == victim {
		time.AfterFunc(5*time.Millisecond, die)
	}
}

// failsByVictim checks that an operation failed with an error that names the victim.
func failsByVictim(op string, err error) {
	check(errors.Is(err, mpi.ErrPeerFailed) && strings.Contains(err.Error(), fmt.Sprint("rank ", victim)), "%s returned: %v", op, err)
}

// repeat returns the first error of f.
func repeat(f func() error) error {
	for {
		if err := f(); err != nil {
			return err
		}
	}
}

// awaitDeath returns once this rank knows of the victim's death.
func awaitDeath(ctx context.Context, world *mpi.Comm) {
	_, err := mpi.Recv(ctx, world, []int{0}, victim, 999)
	failsByVictim("Recv", err)
}

func dieInCollective(ctx context.Context, world *mpi.Comm) error {
	w := get(osc.Allocate[int](ctx, world, 1))
	must(world.Barrier(ctx))
	// Once a message from each is here, nobody can still be in the calls above.
	holdVictim(ctx, world)
	dieSoon(world)
	sums, one := make([]int, 20_000), []int{1}
	failsByVictim("Allreduce", repeat(func() error { return mpi.Allreduce(ctx, world, sums, sums, mpi.Sum) }))
	awaitDeath(ctx, world)
	failsByVictim("Barrier", world.Barrier(ctx))
	failsByVictim("Bcast", mpi.Bcast(ctx, world, one, 0))
	failsByVictim("Send", mpi.Send(ctx, world, one, victim, 0))
	failsByVictim("Put", w.Put(ctx, one, victim, 0))
	failsByVictim("Get", w.Get(ctx, one, victim, 0))
	failsByVictim("Append", errors.Join(w.Append(ctx, one, victim), w.Flush(ctx, victim)))
	failsByVictim("Lock", w.Lock(ctx, victim, osc.Exclusive))
	failsByVictim("Fence", w.Fence(ctx))
	_, err := w.FetchOp(ctx, 1, victim, 0, mpi.Sum)
	failsByVictim("FetchOp", err)
	return greetSurvivors(ctx, world)
}

// holdVictim holds the victim back until every other rank has come here.
func holdVictim(ctx context.Context, world *mpi.Comm) {
	if world.Rank() != victim {
		must(mpi.Send(ctx, world, []int{}, victim, 998))
		return
	}
	for range world.Size() - 1 {
		get(mpi.Recv(ctx, world, []int{}, mpi.AnySource, 998))
	}
}

// greetSurvivors shows that the living still reach each other, and waits for them.
func greetSurvivors(ctx context.Context, world *mpi.Comm) error {
	var requests []mpi.Request
	for rank := range world.Size() {
		if rank != victim {
			requests = append(requests, mpi.Isend(world, []int{1}, rank, 1), mpi.Irecv(world, []int{0}, rank, 1))
		}
	}
	return mpi.WaitAll(ctx, requests...)
}

func dieInTransfer(ctx context.Context, world *mpi.Comm) error {
	buf := make([]byte, 4<<20)
	holdVictim(ctx, world)
	dieSoon(world)
	failsByVictim("a transfer", repeat(func() error {
		switch world.Rank() {
		case 0:
			return mpi.Send(ctx, world, buf, victim, 0)
		case victim:
			return mpi.WaitAll(ctx, mpi.Irecv(world, buf, 0, 0), mpi.Isend(world, make([]byte, len(buf)), 2, 0))
		default:
			_, err := mpi.Recv(ctx, world, buf, victim, 0)
			return err
		}
	}))
	return greetSurvivors(ctx, world)
}

func dieWithLock(ctx context.Context, world *mpi.Comm) error {
	w := get(osc.Allocate[int](ctx, world, 1))
	if world.Rank() == victim {
		must(w.Lock(ctx, 0, osc.Exclusive))
	}
	must(world.Barrier(ctx))
	holdVictim(ctx, world)
	if world.Rank() == victim {
		dieSoon(world)
		select {}
	}
	count := []int{0}
	must(w.Lock(ctx, 0, osc.Exclusive))
	must(w.Get(ctx, count, 0, 0))
	must(w.Put(ctx, []int{count[0] + 1}, 0, 0))
	must(w.Unlock(ctx, 0))
	awaitDeath(ctx, world)
	must(greetSurvivors(ctx, world))
	must(w.Get(ctx, count, 0, 0))
	check(count[0] == world.Size()-1, "the lock was taken %d times", count[0])
	return greetSurvivors(ctx, world)
}

// record returns an origin's i-th record, whose every element says which it is. Some are too large for one message.
func record(origin, i int) []int {
	return slices.Repeat([]int{origin<<32 | i + 1}, [...]int{1, 7, 500, 3, 40_000}[i%5])
}

// countRecords checks that a log holds whole records, each origin's in order.
func countRecords(log []int, origins int) []int {
	counts := make([]int, origins)
	for at := 0; at < len(log); {
		if log[at] == 0 {
			panic(fmt.Sprintf("a hole at %d of %d", at, len(log)))
		}
		origin := log[at] >> 32
		want := record(origin, counts[origin])
		check(len(want) <= len(log)-at && slices.Equal(log[at:at+len(want)], want), "record %d of rank %d is torn", counts[origin], origin)
		counts[origin]++
		at += len(want)
	}
	return counts
}

func dieInAppend(ctx context.Context, world *mpi.Comm) error {
	const each = 50
	w := get(osc.Allocate[int](ctx, world, 16<<20))
	holdVictim(ctx, world)
	if world.Rank() == victim {
		for i := range 1500 {
			must(w.Append(ctx, record(victim, i), 0))
			if i == 9 {
				must(w.Flush(ctx, 0))
				dieSoon(world)
			}
		}
		select {} // rather than fill the log
	}
	for i := range each {
		must(w.Append(ctx, record(world.Rank(), i), 0))
		if i == each/2 {
			awaitDeath(ctx, world)
		}
	}
	must(w.Flush(ctx, 0))
	must(greetSurvivors(ctx, world))
	if world.Rank() == 0 {
		counts := countRecords(w.Appended(), world.Size())
		check(counts[0] == each && counts[victim] >= 10 && counts[2] == each, "records by origin: %v", counts)
	}
	return nil
}

func exitUnclosed(ctx context.Context, world *mpi.Comm) error {
	holdVictim(ctx, world)
	if world.Rank() == victim {
		os.Exit(0)
	}
	failsByVictim("Barrier", world.Barrier(ctx))
	return nil
}

// compute keeps rank 0 out of the library for longer than the link timeout, while the others wait to send to it.
func compute(ctx context.Context, world *mpi.Comm) error {
	must(world.Barrier(ctx))
	buf := make([]byte, 32<<10)
	for start := time.Now(); world.Rank() == 0 && time.Since(start) < 3*time.Second; {
		buf[0]++
	}
	for range 1000 {
		must(mpi.Bcast(ctx, world, buf, 1))
	}
	return world.Barrier(ctx)
}

// serveWhileBusy has rank 0 fall asleep in the library, and then compute until a put has reached it.
func serveWhileBusy(ctx context.Context, world *mpi.Comm) error {
	w := get(osc.Allocate[int64](ctx, world, 1))
	for round := int64(1); round <= 4; round++ {
		if world.Rank() != 0 {
			time.Sleep(100 * time.Millisecond)
			must(mpi.Send(ctx, world, []int{}, 0, 0))
			time.Sleep(50 * time.Millisecond)
			must(errors.Join(w.Put(ctx, []int64{round}, 0, 0), w.Flush(ctx, 0)))
			continue
		}
		get(mpi.Recv(ctx, world, []int{}, 1, 0))
		for start := time.Now(); atomic.LoadInt64(&w.Local()[0]) < round; {
			check(time.Since(start) < 15*time.Second, "put %d was not served", round)
		}
	}
	return w.Close(ctx)
}
