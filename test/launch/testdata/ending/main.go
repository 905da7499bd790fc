// Ending is a job whose ranks never talk to each other, and in which some end badly or are late.
//
//	ending RANKS WHEN HOW OTHERS
//
// RANKS lists those ranks, with commas. WHEN is "before", "during" or "after" Init. HOW is a case
// of act. The other ranks "compute" for ever, or go straight to "close".
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/boot"
)

func main() {
	ranks, when, how, others := strings.Split(os.Args[1], ","), os.Args[2], os.Args[3], os.Args[4]
	chosen := slices.Contains(ranks, cmp.Or(os.Getenv("PMI_RANK"), os.Getenv("PMI_ID"), os.Getenv("PMIX_RANK")))
	if chosen && when == "during" {
		// This is the first half of Init.
		if _, err := boot.Detect(context.Background()); err != nil {
			log.Fatal(err)
		}
	}
	if chosen && when != "after" {
		act(how)
	}
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		switch {
		case chosen && when == "after":
			act(how)
		case others == "compute":
			time.Sleep(time.Hour)
		}
		if err := world.Close(ctx); err != nil {
			return err
		}
		fmt.Println("closed")
		return nil
	})
}

func act(how string) {
	if delay, err := time.ParseDuration(how); err == nil {
		time.Sleep(delay)
		return
	}
	switch how {
	case "exit":
		os.Exit(0)
	case "fatal":
		log.Fatal("out of luck")
	case "panic":
		panic("out of luck")
	case "panic-elsewhere":
		go panic("out of luck")
	case "kill-later":
		time.Sleep(300 * time.Millisecond) // by when the others wait for this rank
		fallthrough
	case "kill":
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	time.Sleep(time.Hour)
}
