package mpitest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/mpitest"
)

// printer stands in for the *testing.T that a test has and an example lacks.
type printer struct{ testing.TB }

func (printer) Helper()                           {}
func (printer) Fatalf(format string, args ...any) { fmt.Printf(format, args...) }

// Four ranks talk over TCP.
func ExampleRun() {
	var t printer
	mpitest.Run(t, 4, func(ctx context.Context, world *mpi.Comm) error {
		squares := make([]int, world.Size())
		err := mpi.Gather(ctx, world, []int{world.Rank() * world.Rank()}, squares, 0)
		if world.Rank() == 0 {
			fmt.Println(squares)
		}
		return err
	}, mpitest.Transports("self", "tcp"))
	// Output: [0 1 4 9]
}

// A rank's error fails the test, and frees the ranks that wait for it.
func ExampleRun_failure() {
	var t printer
	mpitest.Run(t, 3, func(ctx context.Context, world *mpi.Comm) error {
		if world.Rank() == 2 {
			return errors.New("no input")
		}
		return world.Barrier(ctx)
	})
	// Output: mpitest: rank 2: no input
}
