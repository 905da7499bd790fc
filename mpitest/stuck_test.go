package mpitest_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/osc"
)

func idle(ctx context.Context) { <-ctx.Done() }

// made matches the name of a communicator that a call in this file has made.
func made(size int, call, ordinal string) string {
	return fmt.Sprintf(`#\d{6} of size %d \(%s at \S+stuck_test.go:\d+%s\)`, size, regexp.QuoteMeta(call), ordinal)
}

func TestAStuckJobShowsRequestsCommunicatorsAndStacks(t *testing.T) {
	t.Parallel()
	text := failureOf(t, 3, func(ctx context.Context, world *mpi.Comm) error {
		must := func(c *mpi.Comm, err error) *mpi.Comm {
			require.NoError(t, err)
			return c
		}
		var comms []*mpi.Comm
		for range 2 {
			comms = append(comms, must(world.Dup(ctx)))
		}
		grid, err := mpi.NewGrid(ctx, world, []int{3, 1}, nil)
		require.NoError(t, err)
		column, err := grid.Sub(ctx, true, false)
		require.NoError(t, err)
		comms = append(comms, must(world.Split(ctx, 0, -world.Rank())), must(world.SplitByHost(ctx)), must(world.Shrink(ctx)), world.Self(), grid.Comm, column.Comm)
		w, err := osc.Allocate[int](ctx, world, 1)
		require.NoError(t, err)
		switch world.Rank() {
		case 0:
			reqs := []mpi.Request{mpi.Isend(world, []int{1}, 1, 9)}
			for _, c := range comms {
				reqs = append(reqs, mpi.Irecv(c, []int{0}, 0, 4))
			}
			return mpi.WaitAll(ctx, reqs...)
		case 1:
			go idle(ctx)
			_, _, err = mpi.WaitAny(ctx, []mpi.Request{{}, mpi.Issend(world, []int{1}, 2, 5), comms[2].Ibarrier()})
		default:
			go func() { _ = w.Fence(ctx) }()
			idle(ctx)
		}
		return err
	}, mpitest.Timeout(3*time.Second))

	assert.Contains(t, text, fmt.Sprintf("in pid %d\n", os.Getpid()))
	sections := regexp.MustCompile(`\nrank \d:\n`).Split(text, -1)[1:]
	require.Len(t, sections, 3, text)
	from := `  request %d: receive from rank 0 \(world rank %d\) with tag 4 on communicator %s`
	assert.Regexp(t, strings.Join([]string{
		`^  waits in mpi.WaitAll at \S+ for: all of its requests, with 8 of 9 pending`,
		fmt.Sprintf(from, 1, 0, made(3, "mpi.(*Comm).Dup", "")),
		fmt.Sprintf(from, 2, 0, made(3, "mpi.(*Comm).Dup", ", no. 2 from there")),
		fmt.Sprintf(from, 3, 2, made(3, "mpi.(*Comm).Split", "")),
		fmt.Sprintf(from, 4, 0, made(3, "mpi.(*Comm).SplitByHost", "")),
		fmt.Sprintf(from, 5, 0, made(3, "mpi.(*Comm).Shrink", "")),
		fmt.Sprintf(from, 6, 0, made(1, "mpi.(*Comm).Self", "")),
		fmt.Sprintf(from, 7, 0, made(3, "mpi.NewGrid", "")),
		fmt.Sprintf(from, 8, 0, made(3, "mpi.(*Grid).Sub", "")) + "$",
	}, "\n  "), sections[0])
	const idles = `  a goroutine is outside the library, in a receive from a channel:\n    mpitest_test.idle at \S+stuck_test.go:\d+`
	assert.Regexp(t, `^  waits in mpi.WaitAny at \S+ for: any of its requests, with 2 of 3 pending
    request 1: send of 8 bytes to rank 2 with tag 5 on the world
    request 2: rank \d \(world rank \d\)'s part in Ibarrier, call 0 on the collectives of communicator `+made(3, "mpi.(*Comm).Split", "")+`
  has not received: 8 bytes from rank 0 with tag 9 on the world
`+idles+`$`, sections[1])
	assert.Regexp(t, `Fence at \S+ for: .* of window `+made(3, "osc.Allocate", "")+`\n.*\n`+idles+`\n    mpitest_test.TestAStuck\S+ at \S+\n$`, sections[2])
}

// A log keeps what a job has written to its test's.
type log struct {
	testing.TB
	lines []string
}

func (l *log) Logf(format string, args ...any) {
	l.lines = append(l.lines, fmt.Sprintf(format, args...))
}

func TestWhatAJobLeavesIsLoggedOrFailsTheTest(t *testing.T) {
	l := &log{TB: t}
	mpitest.Run(l, 2, func(ctx context.Context, world *mpi.Comm) error {
		return mpi.Send(ctx, world, []int32{1}, world.Rank(), 7)
	})
	assert.Equal(t, []string{"mpitest: warning: 2 messages were never received:\n  4 bytes from rank 0 to rank 0 with tag 7 on the world, and 1 more like it"}, l.lines)

	assert.Contains(t, failureOf(t, 2, func(ctx context.Context, world *mpi.Comm) error {
		if err := world.Barrier(ctx); err != nil {
			return err
		}
		mpi.Ibcast(world, []int{1}, world.Rank())
		return nil
	}), "a collective's messages were never received on the world")
}
