package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gorun-hpc/mpi"
)

// The outputs are those of a world of one, which is what a program gets without gorun.

// Each rank sends its number to the next, round a ring.
func Example() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		const tag = 7
		sending := mpi.Isend(world, []int{world.Rank()}, (world.Rank()+1)%world.Size(), tag)
		buf := make([]int, 10)
		status, err := mpi.Recv(ctx, world, buf, mpi.AnySource, tag)
		if err != nil {
			return err
		}
		fmt.Println(buf[:status.Count], "from rank", status.Source)
		_, err = sending.Wait(ctx)
		return err
	})
	// Output: [0] from rank 0
}

// A receive that is cancelled takes nothing, so a later one gets the message.
func ExampleRecv_timeout() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		short, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		me, buf := world.Rank(), []int{0}
		_, err := mpi.Recv(short, world, buf, me, 0)
		fmt.Println(errors.Is(err, context.DeadlineExceeded))

		if err := mpi.Send(ctx, world, []int{42}, me, 0); err != nil {
			return err
		}
		_, err = mpi.Recv(ctx, world, buf, me, 0)
		fmt.Println(buf)
		return err
	})
	// Output:
	// true
	// [42]
}

func ExampleComm_Split() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		// Even ranks get one communicator, and odd ranks another.
		half, err := world.Split(ctx, world.Rank()%2, 0)
		if err != nil {
			return err
		}
		fmt.Println("rank", half.Rank(), "of", half.Size())
		return half.Close(ctx)
	})
	// Output: rank 0 of 1
}

func ExampleAllreduce() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		// The ranks share out the steps of an integral.
		const steps = 1000
		sum := []float64{0}
		for i := world.Rank(); i < steps; i += world.Size() {
			x := (float64(i) + 0.5) / steps
			sum[0] += 4 / (1 + x*x) / steps
		}
		if err := mpi.Allreduce(ctx, world, sum, sum, mpi.Sum); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Printf("%.5f\n", sum[0])
		}
		return nil
	})
	// Output: 3.14159
}

func ExampleMinLoc() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		best := []mpi.Loc[float64]{{Value: 2.5 / float64(world.Rank()+1), Index: world.Rank()}}
		if err := mpi.AllreduceFunc(ctx, world, best, best, mpi.MinLoc); err != nil {
			return err
		}
		fmt.Println("rank", best[0].Index, "has the least cost,", best[0].Value)
		return nil
	})
	// Output: rank 0 has the least cost, 2.5
}

func ExampleAllgatherv() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		// The lengths go first, so that every rank can make room.
		mine, lengths := fmt.Appendf(nil, "rank %d", world.Rank()), make([]int, world.Size())
		if err := mpi.Allgather(ctx, world, []int{len(mine)}, lengths); err != nil {
			return err
		}
		all := make([][]byte, world.Size())
		for rank, n := range lengths {
			all[rank] = make([]byte, n)
		}
		if err := mpi.Allgatherv(ctx, world, mine, all); err != nil {
			return err
		}
		fmt.Printf("%q\n", all)
		return nil
	})
	// Output: ["rank 0"]
}

func ExampleGrid_Shift() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		ring, err := mpi.NewGrid(ctx, world, []int{0}, []bool{true})
		if err != nil {
			return err
		}
		left, right, err := ring.Shift(0, 1)
		if err != nil {
			return err
		}
		// The last cell goes into the right neighbour's halo, which is its first.
		cells := []int{0, 1, 2, 3}
		if _, err := mpi.Sendrecv(ctx, ring.Comm, cells[3:], right, 0, cells[:1], left, 0); err != nil {
			return err
		}
		fmt.Println(cells)
		return ring.Close(ctx)
	})
	// Output: [3 1 2 3]
}

func ExampleBcastValue() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		var config map[string][]string
		if world.Rank() == 0 {
			config = map[string][]string{"inputs": {"a.txt", "b.txt"}}
		}
		config, err := mpi.BcastValue(ctx, world, config, 0)
		if err != nil {
			return err
		}
		fmt.Println(config["inputs"])
		return nil
	})
	// Output: [a.txt b.txt]
}
