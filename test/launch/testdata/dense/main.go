// Dense has every rank send 8 KiB to every other, for as many rounds as its argument says. Each rank then prints what
// that has added: KiB of memory, KiB of page tables, and descriptors.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi"
)

const size = 8 << 10

func main() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		rounds, err := strconv.Atoi(os.Args[1])
		if err != nil {
			return err
		}
		out, in := bytes.Repeat([]byte{1}, size), bytes.Repeat([]byte{1}, size*world.Size())
		before, err := measure(ctx, world)
		for round := 0; round < rounds && err == nil; round++ {
			err = exchange(ctx, world, out, in, round)
		}
		if err != nil {
			return err
		}
		after, err := measure(ctx, world)
		fmt.Println(after.memory-before.memory, after.pageTables-before.pageTables, after.descriptors-before.descriptors)
		return err
	})
}

// requests is reused, because garbage would count as memory.
var requests []mpi.Request

// exchange sends before it receives, so that many messages are unexpected.
func exchange(ctx context.Context, world *mpi.Comm, out, in []byte, round int) error {
	rank, n := world.Rank(), world.Size()
	out[0], out[size-1] = byte(rank), byte(round)
	requests = requests[:0]
	for i := 1; i < n; i++ {
		requests = append(requests, mpi.Isend(world, out, (rank+i)%n, 0))
	}
	for i := 1; i < n; i++ {
		from := (rank + n - i) % n
		requests = append(requests, mpi.Irecv(world, in[from*size:][:size], from, 0))
	}
	if err := mpi.WaitAll(ctx, requests...); err != nil {
		return err
	}
	for from := range n {
		if got := in[from*size:][:size]; from != rank && (got[0] != byte(from) || got[size-1] != byte(round)) {
			return fmt.Errorf("round %d: wrong data from rank %d", round, from)
		}
	}
	return nil
}

type usage struct{ memory, pageTables, descriptors int }

// measure counts the proportional share of each page, between barriers, since shares change as others map a page.
func measure(ctx context.Context, world *mpi.Comm) (usage, error) {
	startErr := world.Barrier(ctx)
	memory, memoryErr := field("/proc/self/smaps_rollup", "\nPss:")
	pageTables, tablesErr := field("/proc/self/status", "\nVmPTE:")
	descriptors, err := os.ReadDir("/proc/self/fd")
	return usage{memory, pageTables, len(descriptors)}, errors.Join(startErr, memoryErr, tablesErr, err, world.Barrier(ctx))
}

func field(path, name string) (value int, err error) {
	text, err := os.ReadFile(path)
	if err == nil {
		_, rest, _ := strings.Cut(string(text), name)
		_, err = fmt.Sscan(rest, &value)
	}
	return value, err
}
