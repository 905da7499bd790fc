// Unruly has a procedure that misbehaves as its first argument says. Rank 0 says "ready" before it calls that, and
// "done" after. With WHERE=card, some arguments keep it from reaching Init. With "-cue" as the second,
// it first waits for a file whose name is the third.
package main

import (
	"context"
	"fmt"
	"hash/crc32"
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

var misbehave = osc.NewProc("misbehave", func(part []byte, _ int, _ struct{}) struct{} {
	switch os.Args[1] {
	case "look":
		dir, _ := os.Getwd()
		input, err := io.ReadAll(os.Stdin)
		fmt.Printf("args=%+q dir=%s input=%d,%v where=%s\n", os.Args[1:], dir, len(input), err, os.Getenv("WHERE"))
	case "spin":
		// The shell leaves an orphan in a session of its own.
		shell := exec.Command("sh", "-c", "sleep 600 &")
		shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if err := shell.Run(); err != nil {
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
	case "litter-beside-window":
		touch(part)
		hoard = [][]byte{touched(65 << 20), nil}
		for range 1000 {
			hoard[1] = touched(1 << 20)
		}
	case "map":
		readMapped("/bin/sh", 400<<20)
		time.Sleep(300 * time.Millisecond) // for the keeper to look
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

func touched(n int) []byte { return touch(make([]byte, n)) }

func touch(b []byte) []byte {
	for i := 0; i < len(b); i += 4096 {
		b[i] = 1
	}
	return b
}

// readMapped maps and reads a file again and again, until that comes to n bytes.
func readMapped(path string, n int) {
	f := must(os.Open(path))
	for size := int(must(f.Stat()).Size()); n > 0; n -= size {
		crc32.ChecksumIEEE(must(syscall.Mmap(int(f.Fd()), 0, size, syscall.PROT_READ, syscall.MAP_SHARED)))
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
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
		switch os.Args[1] {
		case "window":
			size = 200 << 20
		case "litter-beside-window":
			size = 140 << 20 / world.Size()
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
