package osc_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// The outputs are those of a world of one, which is what a program gets without gorun. Its rank is its own neighbour.

// Each rank writes to its right neighbour's window.
func Example() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		w, err := osc.Allocate[int](ctx, world, 4)
		if err != nil {
			return err
		}
		right := (world.Rank() + 1) % world.Size()
		if err := w.Put(ctx, []int{7, 8}, right, 1); err != nil {
			return err
		}
		if err := w.Fence(ctx); err != nil {
			return err
		}
		fmt.Println(w.Local())
		return w.Close(ctx)
	})
	// Output: [0 7 8 0]
}

// The ranks draw tickets from a counter on rank 0, and no two get the same.
func ExampleWindow_FetchOp() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		counter, err := osc.Allocate[int64](ctx, world, 1)
		if err != nil {
			return err
		}
		for range 2 {
			ticket, err := counter.FetchOp(ctx, 1, 0, 0, mpi.Sum)
			if err != nil {
				return err
			}
			fmt.Println("ticket", ticket)
		}
		return counter.Close(ctx)
	})
	// Output:
	// ticket 0
	// ticket 1
}

// The ranks add to a histogram on rank 0.
func ExampleWindow_Scatter() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		histogram, err := osc.Allocate[int](ctx, world, 5)
		if err != nil {
			return err
		}
		counts, bins := []int{1, 1, 1}, []int{3, 0, 3}
		if err := histogram.Scatter(ctx, counts, 0, bins, mpi.Sum); err != nil {
			return err
		}
		if err := histogram.Fence(ctx); err != nil {
			return err
		}
		fmt.Println(histogram.Local())
		return histogram.Close(ctx)
	})
	// Output: [1 0 0 2 0]
}

// A FullError tells the sender which records to send again.
func ExampleWindow_Append() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		w, err := osc.Allocate[byte](ctx, world, 8)
		if err != nil {
			return err
		}
		words := []string{"one", "two", "three", "four"}
		for _, word := range words {
			if err := w.Append(ctx, []byte(word), 0); err != nil {
				return err
			}
		}
		err = w.Fence(ctx)
		if full, ok := errors.AsType[*osc.FullError](err); ok {
			fmt.Println("to send again:", words[full.Stored:])
		} else if err != nil {
			return err
		}
		fmt.Println("stored:", string(w.Appended()))
		return w.Close(ctx)
	})
	// Output:
	// to send again: [three four]
	// stored: onetwo
}

// The last inner column of a grid goes to the halo, column 0, of the right neighbour.
func ExampleWindow_PutStrided() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		const rows, width = 3, 3
		grid := []int{0, 1, 2, 0, 3, 4, 0, 5, 6}
		w, err := osc.Create(ctx, world, grid)
		if err != nil {
			return err
		}
		right := (world.Rank() + 1) % world.Size()
		column := osc.Strides{Count: rows, Len: 1, Local: width, Remote: width}
		if err := w.PutStrided(ctx, grid[width-1:], right, 0, column); err != nil {
			return err
		}
		if err := w.Fence(ctx); err != nil {
			return err
		}
		fmt.Println(grid)
		return w.Close(ctx)
	})
	// Output: [2 1 2 4 3 4 6 5 6]
}

// The consumer follows a Collatz sequence, each number on the rank that owns it.
func ExampleQueue() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		var seen []int
		q, err := osc.NewQueue(ctx, world, func(q *osc.Queue[int], record []int) error {
			n := record[0]
			seen = append(seen, n)
			switch {
			case n == 1:
				return nil
			case n%2 == 0:
				n /= 2
			default:
				n = 3*n + 1
			}
			return q.Emit([]int{n}, n%world.Size())
		})
		if err != nil {
			return err
		}
		if err := q.Push(ctx, []int{6}, 6%world.Size()); err != nil {
			return err
		}
		if err := q.Drain(ctx); err != nil {
			return err
		}
		fmt.Println(seen)
		return q.Close(ctx)
	})
	// Output: [6 3 10 5 16 8 4 2 1]
}
