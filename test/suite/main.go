// Command suite checks the library's promises between real processes. The tests
// under test/ run it under every launcher, transport and placement of the worker.
//
//	gorun -n 4 ./test/suite [CASE...]
//
// With no CASE it runs all. Rank 0 prints "ok CASE" for each; a failure ends the job.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gorun-hpc/mpi"
)

// A check is one rank's run of a case. Its methods end the case by a panic, which main turns into the rank's error.
type check struct {
	ctx        context.Context
	world      *mpi.Comm
	rank, size int
}

type testCase struct {
	name string
	run  func(*check)
}

var cases = []testCase{
	{"ring", ring},
	{"wildcards", wildcards},
	{"truncation", truncation},
	{"cancellation", cancellation},
	{"collectives", collectives},
	{"uneven", bothKinds(uneven)},
	{"tickets", bothKinds(tickets)},
	{"mixed-atomics", bothKinds(mixedAtomics)},
	{"appends", bothKinds(appends)},
	{"full", bothKinds(full)},
	{"range", bothKinds(outOfRange)},
	{"unprompted", bothKinds(unprompted)},
	{"busy-target", busyTarget},
	{"queue", queue},
}

func main() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		chosen := os.Args[1:]
		for _, name := range chosen {
			if !slices.ContainsFunc(cases, func(c testCase) bool { return c.name == name }) {
				return fmt.Errorf("no case is called %q", name)
			}
		}
		for _, tc := range cases {
			if len(chosen) > 0 && !slices.Contains(chosen, tc.name) {
				continue
			}
			if err := run(&check{ctx, world, world.Rank(), world.Size()}, tc); err != nil {
				return fmt.Errorf("%s: %w", tc.name, err)
			}
			if world.Rank() == 0 {
				fmt.Println("ok", tc.name)
			}
		}
		if world.Rank() == 0 {
			fmt.Println("all cases passed")
		}
		return nil
	})
}

type failure struct{ err error }

func run(c *check, tc testCase) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case failure:
			err = p.err
		default:
			panic(p)
		}
	}()
	tc.run(c)
	return c.world.Barrier(c.ctx)
}

func (c *check) ok(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func (c *check) that(good bool, format string, args ...any) {
	if !good {
		c.ok(fmt.Errorf(format, args...))
	}
}

func (c *check) fails(err, want error) { c.that(errors.Is(err, want), "got %v, want %v", err, want) }

func (c *check) equal(got, want []int64) {
	c.that(slices.Equal(got, want), "got %d values %v..., want %d values %v...", len(got), got[:min(len(got), 8)], len(want), want[:min(len(want), 8)])
}

func (c *check) next() int     { return (c.rank + 1) % c.size }
func (c *check) previous() int { return (c.rank + c.size - 1) % c.size }

// values returns n numbers that differ with the seed.
func values(seed, n int) []int64 {
	v := make([]int64, n)
	for i := range v {
		v[i] = int64(seed+1)<<32 + int64(i)
	}
	return v
}
