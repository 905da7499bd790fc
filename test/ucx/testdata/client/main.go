// Client lets the initiator that its argument names write to its memory, and checks the result. A second argument
// is the size of the initiator's large payload, which ulimit -l is then made too low for.
package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
	"github.com/gorun-hpc/mpi/test/ucx/testdata/memlock"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() { mpi.Run(run) }

func run(ctx context.Context, world *mpi.Comm) error {
	largeSize := 1 << 20
	if len(os.Args) > 2 {
		largeSize = must(strconv.Atoi(os.Args[2]))
	}
	worker := must(world.Worker(ctx))
	client := must(worker.NewClient(ctx))
	tail, data, table := make([]uint64, 1), make([]byte, largeSize+1<<20), bytes.Repeat([]byte("."), 16)
	tailRegion, dataRegion := must(dpu.Register(ctx, client, tail)), must(dpu.Register(ctx, client, data))
	tableRegion := must(dpu.Register(ctx, client, table))
	tail[0] = dataRegion.Address

	initiator := exec.Command(os.Args[1])
	initiator.Stderr = os.Stderr
	in, out := must(initiator.StdinPipe()), must(initiator.StdoutPipe())
	check(initiator.Start())
	var size uint64
	check(binary.Read(out, binary.LittleEndian, &size))
	address := make([]byte, size)
	must(io.ReadFull(out, address))
	if _, err := client.CreateQueue(ctx, address[:size-1]); err == nil {
		return errors.New("half an address was admitted")
	}
	must(client.CreateQueue(ctx, address))
	if len(os.Args) > 2 {
		check(memlock.Tighten())
	}
	check(binary.Write(in, binary.LittleEndian, []uint64{
		client.ID(), tailRegion.Address, tailRegion.Key, dataRegion.Key, tableRegion.Address, tableRegion.Key, uint64(len(worker.Address())),
	}))
	must(in.Write(worker.Address()))
	check(initiator.Wait())
	// The worker outlives its initiator.
	check(worker.Close(ctx))

	large := make([]byte, largeSize)
	for i := range large {
		large[i] = byte(i % 251)
	}
	want := slices.Concat([]byte("first"), large, []byte("last"))
	fmt.Printf("appended=%d intact=%t table=%s\n", tail[0]-dataRegion.Address,
		bytes.Equal(data, append(want, make([]byte, len(data)-len(want))...)), table)
	return nil
}
