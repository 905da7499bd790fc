package mpi_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A program is what one rank of a test does.
type program = func(ctx context.Context, t *testing.T, world *mpi.Comm) error

// onRanks runs f on n ranks over every transport.
func onRanks(t *testing.T, n int, f program) {
	t.Helper()
	testjob.Each(t, testjob.Transports(), n, f)
}

// onAllSizes runs f on rank counts that are powers of two and that are not.
func onAllSizes(t *testing.T, f program) {
	t.Helper()
	for _, n := range []int{1, 2, 3, 5, 8} {
		t.Run(fmt.Sprint(n), func(t *testing.T) { onRanks(t, n, f) })
	}
}

// large is a number of int64 that no transport sends eagerly.
const large = 1 << 15

// sequence returns n numbers counting up from start.
func sequence(start, n int) []int64 {
	s := make([]int64, n)
	for i := range s {
		s[i] = int64(start + i)
	}
	return s
}

func cancelled(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx
}

// soon returns a context that ends while a call that cannot finish is waiting.
func soon(ctx context.Context, t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}
