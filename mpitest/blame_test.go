package mpitest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/mpitest"
)

func TestARankThatAbortsIsNamedWithItsCause(t *testing.T) {
	assert.Equal(t, "mpitest: rank 2: out of luck", failureOf(t, 3, func(ctx context.Context, world *mpi.Comm) error {
		if world.Rank() == 2 {
			world.Abort(1, errors.New("out of luck"))
		}
		return world.Barrier(ctx)
	}))
}

func TestARankThatPanicsThroughADeferredCloseIsNamed(t *testing.T) {
	assert.Contains(t, failureOf(t, 3, func(ctx context.Context, world *mpi.Comm) error {
		if world.Rank() == 2 {
			defer world.Close(ctx)
			panic("out of luck")
		}
		return world.Barrier(ctx)
	}), "mpitest: rank 2: panic: out of luck")
}

// connections returns this process's connected TCP sockets.
func connections() map[int]bool {
	found := map[int]bool{}
	for fd := range 1024 {
		switch peer, _ := unix.Getpeername(fd); peer.(type) {
		case *unix.SockaddrInet4, *unix.SockaddrInet6:
			found[fd] = true
		}
	}
	return found
}

// This test is not parallel, so the connections that appear during it are its job's.
func TestABrokenLinkIsNamed(t *testing.T) {
	others := connections()
	text := failureOf(t, 2, func(ctx context.Context, world *mpi.Comm) error {
		err := world.Barrier(ctx)
		for fd := range connections() {
			if world.Rank() == 0 && !others[fd] {
				_ = unix.Shutdown(fd, unix.SHUT_RDWR) // the other end may have gone already
			}
		}
		for err == nil {
			err = world.Barrier(ctx)
		}
		_, err = world.Shrink(ctx)
		return err
	}, mpitest.Transports("self", "tcp"), mpitest.DPU("off"))
	assert.Regexp(t, `the link from rank [01] to rank [01] broke: .*; rank [01] was evicted`, text)
}
