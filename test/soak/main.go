//go:build linux

// Soak starts jobs, kills one process of each at a random moment, and fails if a
// job hangs, leaves something behind, reports success or computes a wrong result.
// Run it inside this module:
//
//	go run ./test/soak
package main

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

type options struct {
	jobs  int
	seed  uint64
	limit time.Duration
}

func main() {
	if len(os.Args) == 3 && os.Args[1] == rankMode {
		runRank(os.Args[2])
		return
	}
	var o options
	flag.IntVar(&o.jobs, "jobs", 200, "number of jobs")
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the first job; it fixes the flags and the delay, but not what the job has reached by then")
	flag.DurationVar(&o.limit, "limit", 5*time.Second, "time after the kill within which all of a job must be gone")
	flag.Parse()
	if err := soak(o, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func soak(o options, out io.Writer) error {
	dir, err := os.MkdirTemp("", "soak-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	realjob.LeaveAllocation()
	if err := (realjob.Variant{}).Build(dir, "cmd/gorun", "test/soak"); err != nil {
		return err
	}
	victims, failed, slowest := map[string]int{}, 0, time.Duration(0)
	for i := range uint64(max(o.jobs, 0)) {
		j := newJob(rand.New(rand.NewPCG(o.seed+i, 0)), filepath.Join(dir, "gorun"), filepath.Join(dir, "soak"))
		if err := j.run(dir, o.limit); err != nil {
			failed++
			fmt.Fprintf(out, "seed %d: %q, %s killed after %v: %v\n%s\n", o.seed+i, j.command, j.victim, j.delay, err, &j.output)
		}
		victims[j.victim]++
		slowest = max(slowest, j.ending)
	}
	for _, role := range slices.Sorted(maps.Keys(victims)) {
		fmt.Fprintf(out, "%4d times killed: %s\n", victims[role], role)
	}
	fmt.Fprintf(out, "the slowest job was gone %v after the kill\n", slowest.Round(time.Millisecond))
	if failed > 0 {
		return fmt.Errorf("%d of %d jobs went wrong", failed, o.jobs)
	}
	return nil
}
