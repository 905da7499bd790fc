//go:build linux

// Links prints "ready" and waits for SIGUSR1. Then every rank sends to rank 0, and all exchange with all.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

var (
	warm      = flag.Bool("warm", false, "connect before the cue")
	messages  = flag.Int("messages", 1, "messages of 8 KiB from each rank to rank 0")
	appends   = flag.Bool("append", false, "also append to rank 0, through its worker")
	oldKernel = flag.Bool("old-kernel", false, "act as on Linux before 6.15")
)

func main() {
	flag.Parse()
	if *oldKernel {
		denyRTOMax()
	}
	cue := make(chan os.Signal, 1)
	signal.Notify(cue, syscall.SIGUSR1)
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		if *warm {
			if err := talk(ctx, world, 1); err != nil {
				return err
			}
		}
		fmt.Println("ready", world.Rank(), os.Getpid())
		<-cue
		if err := talk(ctx, world, *messages); err != nil {
			return err
		}
		fmt.Println("ok")
		return nil
	})
}

func talk(ctx context.Context, world *mpi.Comm, messages int) error {
	if err := gather(ctx, world, messages); err != nil {
		return err
	}
	out, in := make([]int, world.Size()), make([]int, world.Size())
	for i := range out {
		out[i] = world.Rank()
	}
	if err := mpi.Alltoall(ctx, world, out, in); err != nil {
		return err
	}
	for i, got := range in {
		if got != i {
			return fmt.Errorf("got %d from rank %d", got, i)
		}
	}
	if *appends {
		return appendRank(ctx, world)
	}
	return nil
}

func gather(ctx context.Context, world *mpi.Comm, messages int) error {
	data := make([]int64, 1024)
	for i := range int64(messages) {
		if world.Rank() > 0 {
			data[0] = i
			if err := mpi.Send(ctx, world, data, 0, 0); err != nil {
				return err
			}
			continue
		}
		for from := 1; from < world.Size(); from++ {
			if _, err := mpi.Recv(ctx, world, data, from, 0); err != nil {
				return err
			}
			if data[0] != i {
				return fmt.Errorf("message %d of rank %d came in place of %d", data[0], from, i)
			}
		}
	}
	return nil
}

func appendRank(ctx context.Context, world *mpi.Comm) error {
	w, err := osc.Allocate[int](ctx, world, world.Size())
	if err != nil {
		return err
	}
	if err := w.Append(ctx, []int{world.Rank()}, 0); err != nil {
		return err
	}
	if err := w.Fence(ctx); err != nil {
		return err
	}
	if got := w.Appended(); world.Rank() == 0 && len(got) != world.Size() {
		return fmt.Errorf("appended: %v", got)
	}
	return w.Close(ctx)
}

// denyRTOMax makes the socket option TCP_RTO_MAX_MS unknown, so that retransmissions back off without a bound.
func denyRTOMax() {
	const call, thirdArgument, option = 0, 32, 44
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: call},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_SETSOCKOPT, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: thirdArgument},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: option, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOPROTOOPT)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		log.Fatal("install a seccomp filter: ", errno)
	}
}
