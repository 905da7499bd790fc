// Unruly has a procedure that misbehaves as its first argument says. Rank 0 says "ready" before it calls that, and
// "done" after. With WHERE=card, some arguments keep it from reaching Init. With "-cue" as the second,
// it first waits for a file whose name is the third.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

var hoard [][]byte

var misbehave = osc.NewProc("misbehave", func([]byte, int, struct{}) struct{} {
	switch os.Args[1] {
	case "look":
		dir, _ := os.Getwd()
		input, err := io.ReadAll(os.Stdin)
		fmt.Printf("args=%+q dir=%s input=%d,%v where=%s\n", os.Args[1:], dir, len(input), err, os.Getenv("WHERE"))
	case "spin":
		// The shell leaves an orphan in a session of its own.
		if err := exec.Command("sh", "-c", "setsid sleep 600 &").Run(); err != nil {
			panic(err)
		}
		fallthrough
	case "loop":
		dir, _ := os.Getwd()
		fmt.Println("spinning in", dir)
		for {
		}
	case "crash":
		go panic("an unruly goroutine")
		time.Sleep(time.Hour)
	case "hoard":
		for range 1024 {
			hoard = append(hoard, touched(1<<20))
		}
		time.Sleep(time.Hour)
	case "litter":
		hoard = [][]byte{touched(150 << 20), nil}
		for range 300 {
			hoard[1] = touched(1 << 20)
		}
	case "threads":
		for range 200 {
			go func() {
				runtime.LockOSThread()
				time.Sleep(time.Hour)
			}()
		}
		time.Sleep(time.Hour)
	}
	return struct{}{}
})

func touched(n int) []byte {
	b := make([]byte, n)
	for i := 0; i < n; i += 4096 {
		b[i] = 1
	}
	return b
}

func main() {
	if os.Getenv("WHERE") == "card" {
		switch os.Args[1] {
		case "exit":
			fmt.Fprintln(os.Stderr, "open table.txt: no such file")
			os.Exit(3)
		case "dawdle":
			time.Sleep(time.Hour)
		case "stop":
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			time.Sleep(time.Hour)
		}
	}
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		size := 1
		if os.Args[1] == "window" {
			size = 200 << 20
		}
		w, err := osc.Allocate[byte](ctx, world, size, osc.Resident())
		if err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println("ready")
			for len(os.Args) > 3 && os.Args[2] == "-cue" && !exists(os.Args[3]) {
				time.Sleep(5 * time.Millisecond)
			}
			if err := misbehave.Call(ctx, w, make([]struct{}, 1), make([]struct{}, 1), 0); err != nil {
				return err
			}
			fmt.Println("done")
		}
		return w.Close(ctx)
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
