//go:build linux

// Faults is a job in trouble. Its first argument names the scenario, in which every
// rank that lives checks what it saw, and prints "ok" if that was right.
package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi"
)

type scenario func(ctx context.Context, world *mpi.Comm) error

var scenarios = map[string]scenario{
	"die-in-collective": dieInCollective,
	"die-in-transfer":   dieInTransfer,
	"die-with-lock":     dieWithLock,
	"die-in-append":     dieInAppend,
	"exit-unclosed":     exitUnclosed,
	"compute":           compute,
	"serve-while-busy":  serveWhileBusy,
	"flood-sleeper":     floodSleeper,
	"flood-worker":      floodWorker,
	"reverse-tags":      reverseTags,
	"flood-each-other":  floodEachOther,
	"exercise":          exercise,
	"exercise-on-cue":   exerciseOnCue,
	"close-in-use":      closeInUse,
	"view-neighbours":   viewNeighbours,
	"deny-later":        denyLater,
	"stuck":             stuck,
}

// cues delivers the test's SIGUSR1.
var cues = make(chan os.Signal, 1)

func main() {
	switch name := os.Args[1]; name {
	case "confine":
		must(confine(os.Args[2], os.Args[3:]))
	case "knock":
		// The test's own listener would give a process of its user a minute.
		conn := get(net.Dial("unix", os.Args[2]))
		must(conn.SetDeadline(time.Now().Add(30 * time.Second)))
		_, err := conn.Read(make([]byte, 1))
		fmt.Println(err)
	case "open":
		_, err := os.Open(os.Args[2])
		fmt.Println(err)
	case "leaks":
		must(leaks())
		fmt.Println("ok")
	case "die-before-init":
		if os.Getenv("GORUN_RANK") == fmt.Sprint(victim) {
			die()
		}
		run(exercise)
	default:
		run(scenarios[name])
	}
}

func run(s scenario) {
	signal.Notify(cues, syscall.SIGUSR1)
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		err := s(ctx, world)
		if err == nil {
			fmt.Println("ok")
		}
		return err
	})
}

func ready(world *mpi.Comm) { fmt.Println("ready", world.Rank(), os.Getpid()) }

// must and check panic, so that a failure says where it happened.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func check(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Sprintf(format, args...))
	}
}

func get[T any](v T, err error) T {
	must(err)
	return v
}
