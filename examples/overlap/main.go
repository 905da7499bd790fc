// Overlap has the DPU workers pass a large buffer round a ring while the ranks only compute.
//
//	gorun -n 2 ./examples/overlap [-mib 64]
//
// Between starting the exchange and seeing its data, no rank calls the library.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
)

func main() {
	mib := flag.Int("mib", 64, "size of each rank's message, in MiB")
	flag.Parse()
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error { return run(ctx, world, *mib) })
}

func run(ctx context.Context, world *mpi.Comm, mib int) error {
	if mib < 1 || mib > 1<<20 {
		return fmt.Errorf("-mib %d: want 1 to %d", mib, 1<<20)
	}
	worker, err := world.Worker(ctx)
	if err != nil {
		return err
	}
	n := mib << 20 / 8
	memory, err := dpu.Allocate[uint64](worker, 2*n)
	if err != nil {
		return err
	}
	if err := dpu.Map(ctx, worker, memory); err != nil {
		return err
	}
	out, in := memory[:n], memory[n:]
	rank, size := world.Rank(), world.Size()
	from, to := (rank+size-1)%size, (rank+1)%size
	for i := range out {
		out[i] = value(rank, i)
	}
	if err := world.Barrier(ctx); err != nil {
		return err
	}

	start := time.Now()
	receive := dpu.Irecv(worker, in, uint64(from), math.MaxUint64, 0)
	send := dpu.Isend(worker, out, to, uint64(rank), 0)
	primes, arrived := countPrimesUntil(&in[n-1])
	computed := time.Since(start)

	_, receiveErr := receive.Wait(ctx)
	_, sendErr := send.Wait(ctx)
	waited := time.Since(start) - computed
	if err := errors.Join(receiveErr, sendErr); err != nil {
		return err
	}
	if !arrived {
		return errors.New("the message did not arrive during the computation")
	}
	for i, v := range in {
		if v != value(from, i) {
			return fmt.Errorf("element %d is %#x", i, v)
		}
	}
	fmt.Printf("rank %d: %d MiB arrived while it found %d primes in %v; Wait then took %v\n",
		rank, mib, primes, computed.Round(time.Microsecond), waited.Round(time.Microsecond))
	return worker.Close(ctx)
}

func value(rank, i int) uint64 { return uint64(rank+1)<<40 | uint64(i) }

// countPrimesUntil computes until the message's last word has changed, or a minute has passed.
// That word only shows that the data moves by itself: the buffer is not valid before Wait.
func countPrimesUntil(last *uint64) (primes int, arrived bool) {
	deadline := time.Now().Add(time.Minute)
	for n := 2; atomic.LoadUint64(last) == 0; n++ {
		if n%4096 == 0 && time.Now().After(deadline) {
			return primes, false
		}
		divisor := 2
		for divisor*divisor <= n && n%divisor != 0 {
			divisor++
		}
		if divisor*divisor > n {
			primes++
		}
	}
	return primes, true
}
