// Survivor counts primes, and finishes although it loses ranks on the way.
//
//	gorun --keep-going -n 4 ./examples/survivor [-below N] [-lose RANK]
//
// One rank kills itself half way, and you may kill others. The survivors notice in their next
// collective, shrink the communicator, and redo the round that was under way.
// If a link between two ranks breaks, gorun evicts one of them, which the others take for a death.
// gorun's exit status is still that of the rank that died first.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"syscall"

	"github.com/gorun-hpc/mpi"
)

// roundSize is how many numbers the ranks test between two collectives.
const roundSize = 10_000

// A tally says that there are Primes primes below Next. Every rank keeps one, so any may die.
type tally struct{ Next, Primes int }

func main() {
	below := flag.Int("below", 2_000_000, "count the primes below `N`")
	lose := flag.Int("lose", 1, "the `rank` that kills itself, or -1 for none")
	flag.Parse()
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		t, survivors, err := finish(ctx, world, *below, func(t tally) {
			if world.Rank() == *lose && t.Next >= *below/2 {
				_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			}
		})
		if err == nil && survivors.Rank() == 0 {
			fmt.Printf("%d primes below %d, finished by %d of %d ranks\n", t.Primes, *below, survivors.Size(), world.Size())
		}
		return err
	})
}

// finish repeats work until an attempt loses no rank.
func finish(ctx context.Context, c *mpi.Comm, below int, beforeRound func(tally)) (tally, *mpi.Comm, error) {
	var t tally
	for {
		workErr := work(ctx, c, &t, below, beforeRound)
		if workErr != nil && !errors.Is(workErr, mpi.ErrPeerFailed) {
			return t, nil, workErr
		}
		// A collective can fail on some ranks and succeed on others. So those that
		// are done shrink too, and all take the same decision from the same result.
		// A rank that dies inside Shrink may stay a member, though its death made
		// another's work fail. The second call is sure to leave it out.
		survivors, err := c.Shrink(ctx)
		if err == nil {
			survivors, err = survivors.Shrink(ctx)
		}
		if err != nil {
			return t, nil, err
		}
		if survivors.Size() == c.Size() {
			return t, survivors, workErr
		}
		c = survivors
	}
}

// work advances t round by round, from the furthest that any rank has come.
func work(ctx context.Context, c *mpi.Comm, t *tally, below int, beforeRound func(tally)) error {
	// Both numbers only grow, so their maxima belong together.
	furthest := []int{t.Next, t.Primes}
	if err := mpi.Allreduce(ctx, c, furthest, furthest, mpi.Max); err != nil {
		return err
	}
	*t = tally{furthest[0], furthest[1]}
	for t.Next < below {
		beforeRound(*t)
		n := min(roundSize, below-t.Next)
		found := []int{countPrimes(t.Next+n*c.Rank()/c.Size(), t.Next+n*(c.Rank()+1)/c.Size())}
		if err := mpi.Allreduce(ctx, c, found, found, mpi.Sum); err != nil {
			return err
		}
		*t = tally{t.Next + n, t.Primes + found[0]}
	}
	return nil
}

func countPrimes(from, to int) (count int) {
	for n := max(from, 2); n < to; n++ {
		divisor := 2
		for divisor*divisor <= n && n%divisor != 0 {
			divisor++
		}
		if divisor*divisor > n {
			count++
		}
	}
	return count
}
