// Unpinnable moves memory that an RDMA device cannot register between two ranks.
package main

import (
	"bytes"
	"context"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
	"github.com/gorun-hpc/mpi/test/ucx/testdata/memlock"
)

const small, large = 1 << 20, memlock.Room + 1<<20

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func pattern(n int) []byte { return bytes.Repeat([]byte("seven.."), n/7+1)[:n] }

func expect(what string, b []byte) {
	if !bytes.Equal(b, pattern(len(b))) {
		panic(what + ": wrong data")
	}
	clear(b)
}

func readOnly() []byte {
	f := must(os.CreateTemp("", "unpinnable"))
	defer os.Remove(f.Name())
	defer f.Close()
	must(f.Write(pattern(small)))
	return must(unix.Mmap(int(f.Fd()), 0, small, unix.PROT_READ, unix.MAP_SHARED))
}

func main() { mpi.Run(run) }

func run(ctx context.Context, world *mpi.Comm) error {
	first := world.Rank() == 0
	send := func(what string, src []byte) {
		if first {
			check(mpi.Send(ctx, world, src, 1, 0))
			return
		}
		dst := make([]byte, len(src))
		must(mpi.Recv(ctx, world, dst, 0, 0))
		expect(what, dst)
	}
	putAndGet := func(what string, w *osc.Window[byte], src []byte) {
		if first {
			dst := make([]byte, len(src))
			check(w.Put(ctx, src, 1, 0))
			check(w.Flush(ctx, 1))
			check(w.Get(ctx, dst, 1, 0))
			expect(what, dst)
		}
		check(w.Fence(ctx))
	}

	file := readOnly()
	pinned := must(osc.Create(ctx, world, make([]byte, large)))
	send("a send from a file", file)
	putAndGet("a put from a file", pinned, file)
	onFile := must(osc.Create(ctx, world, file))
	if dst := make([]byte, small); first {
		check(onFile.Get(ctx, dst, 1, 0))
		expect("a get from a file", dst)
	}
	check(onFile.Close(ctx))

	if first {
		check(memlock.Tighten())
	}
	putAndGet("an origin at its limit", pinned, pattern(large))
	send("a sender at its limit", pattern(large))
	if dst := make([]byte, large); first {
		must(mpi.Recv(ctx, world, dst, 1, 0))
		expect("a receiver at its limit", dst)
	} else {
		check(mpi.Send(ctx, world, pattern(large), 0, 0))
		check(memlock.Tighten())
	}
	putAndGet("a window beyond the limit", must(osc.Create(ctx, world, make([]byte, large))), pattern(large)[:small])
	if first {
		fmt.Println("ok")
	}
	return nil
}
