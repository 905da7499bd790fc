// Gups runs the RandomAccess kernel of the HPC Challenge: it XORs pseudo-random numbers
// into pseudo-random places of a table that is spread over all ranks.
//
//	gorun -n 4 ./examples/gups [-log N]
//
// The table has 2^N words and gets four times as many updates, which the owners' DPU
// workers apply. The benchmark tolerates 1% of wrong words; Scatter is atomic, so here any is an error.
package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// lookAhead is how many updates the benchmark lets a rank generate before it issues them.
const lookAhead = 1024

func main() {
	log := flag.Uint("log", 22, "the table has 2^`N` words")
	flag.Parse()
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		if *log > 40 {
			return fmt.Errorf("-log %d is more than 40", *log)
		}
		r, err := run(ctx, world, 1<<*log)
		if err != nil || world.Rank() != 0 {
			return err
		}
		fmt.Printf("words=%d updates=%d checksum=%016x errors=%d\n", r.words, r.updates, r.checksum, r.errors)
		fmt.Printf("%.6f GUP/s in %.3f s\n", float64(r.updates)/r.elapsed.Seconds()/1e9, r.elapsed.Seconds())
		if r.errors > 0 {
			return fmt.Errorf("verification found %d wrong words", r.errors)
		}
		return nil
	})
}

type result struct {
	words, updates   int
	checksum, errors uint64
	elapsed          time.Duration
}

// A layout gives each rank a block of the table, of which the last ones may be short or empty.
type layout struct{ words, block int }

func (l layout) place(value uint64) (rank, offset int) {
	i := int(value & uint64(l.words-1))
	return i / l.block, i % l.block
}

func run(ctx context.Context, world *mpi.Comm, words int) (result, error) {
	r := result{words: words, updates: 4 * words}
	l := layout{words, (words + world.Size() - 1) / world.Size()}
	first := min(world.Rank()*l.block, words)
	table, err := osc.Allocate[uint64](ctx, world, min(l.block, words-first))
	if err != nil {
		return r, err
	}
	local := table.Local()
	for i := range local {
		local[i] = uint64(first + i)
	}
	if err := table.Fence(ctx); err != nil {
		return r, err
	}

	start := time.Now()
	if err := update(ctx, world, table, l, r.updates); err != nil {
		return r, err
	}
	r.elapsed = time.Since(start)

	totals := []uint64{checksum(local, first), verify(local, first, words, r.updates)}
	if err := mpi.Allreduce(ctx, world, totals, totals, mpi.Sum); err != nil {
		return r, err
	}
	r.checksum, r.errors = totals[0], totals[1]
	return r, table.Close(ctx)
}

// update issues this rank's share of the updates, and returns when all ranks' have been applied.
func update(ctx context.Context, world *mpi.Comm, table *osc.Window[uint64], l layout, updates int) error {
	from, to := updates*world.Rank()/world.Size(), updates*(world.Rank()+1)/world.Size()
	values, offsets := make([][]uint64, world.Size()), make([][]int, world.Size())
	value := nth(from)
	for ; from < to; from += lookAhead {
		for range min(lookAhead, to-from) {
			value = next(value)
			rank, offset := l.place(value)
			values[rank], offsets[rank] = append(values[rank], value), append(offsets[rank], offset)
		}
		for rank := range world.Size() {
			if err := table.Scatter(ctx, values[rank], rank, offsets[rank], mpi.Xor); err != nil {
				return err
			}
			values[rank], offsets[rank] = values[rank][:0], offsets[rank][:0]
		}
	}
	return table.Fence(ctx)
}

// verify undoes the updates to a block, and counts the words that are not back at their first value.
// It replays all updates without the library, where a second round of scatters could repeat a mistake and hide it.
func verify(local []uint64, first, words, updates int) (wrong uint64) {
	value := nth(0)
	for range updates {
		value = next(value)
		if i := int(value&uint64(words-1)) - first; i >= 0 && i < len(local) {
			local[i] ^= value
		}
	}
	for i, word := range local {
		if word != uint64(first+i) {
			wrong++
		}
	}
	return wrong
}

func checksum(local []uint64, first int) (sum uint64) {
	for i, word := range local {
		sum += word * uint64(2*(first+i)+1)
	}
	return sum
}
