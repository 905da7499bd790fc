//go:build !casesonly

package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/compare"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// prefixVar holds the default for -mpi.
const prefixVar = "GOBENCH_MPI"

const compareUsage = `Usage: gobench compare [flags]

Builds the library's benchmarks and their C twin, runs them in interleaved pairs,
and prints Markdown tables. It needs Go, and for the twin another MPI and a C
compiler.

Groups: %s

`

func compareMain(args []string) int {
	o := compare.Options{Prefixes: filepath.SplitList(os.Getenv(prefixVar))}
	flags := flag.NewFlagSet("gobench compare", flag.ContinueOnError)
	list := func(to *[]string, name, usage string) {
		flags.Func(name, usage, func(text string) error {
			*to = append(*to, strings.Split(text, ",")...)
			return nil
		})
	}
	list(&o.Cases, "cases", "`list` of rows and groups, or all (default "+strings.Join(compare.DefaultGroups, ",")+")")
	list(&o.Settings, "settings", "`list` out of shm, tcp, ucx, mixed, shm8 and 2+2 (default all)")
	list(&o.Peers, "peers", "`list` of peers such as ompi4, ompi and mpich, or none (default all that are found)")
	flags.Func("mpi", "`prefixes` of MPIs besides the one on PATH, separated by colons (default $"+prefixVar+")", func(text string) error {
		o.Prefixes = filepath.SplitList(text)
		return nil
	})
	flags.IntVar(&o.Rounds, "rounds", 8, "how many times the contestants are launched and measured in pairs")
	flags.DurationVar(&o.Time, "time", 50*time.Millisecond, "how long one contestant's turn is measured")
	flags.DurationVar(&o.Timeout, "timeout", 10*time.Second, "how long a case may overrun before it counts as hung")
	flags.BoolVar(&o.AllWays, "all-ways", false, "give every way of every peer a row, instead of choosing the best")
	flags.BoolVar(&o.ByDistance, "by-distance", false, "report every row, and not only bandwidth, for near and for far cores")
	flags.BoolVar(&o.SlowSyscalls, "slow-syscalls", false, "make every system call of every contestant slower (Linux only)")
	flags.StringVar(&o.Plots, "plots", "plots", "`directory` for the plots of size sweeps")
	flags.BoolVar(&o.Verbose, "v", false, "print every command and its output on standard error")
	if status, ok := parse(flags, args, fmt.Sprintf(compareUsage, strings.Join(compare.Groups(), ", "))); !ok {
		return status
	}
	if flags.NArg() > 0 {
		return fail(statusUsage, fmt.Errorf("unexpected argument %q: pick cases with -cases", flags.Arg(0)))
	}
	if err := o.Check(); err != nil {
		return fail(statusUsage, err)
	}
	proc.KeepIgnoring()
	ctx, stop := signal.NotifyContext(context.Background(), proc.Heeded(syscall.SIGINT, syscall.SIGTERM)...)
	defer stop()
	if err := compare.Run(ctx, o, os.Stdout, os.Stderr); err != nil {
		return fail(statusFailed, err)
	}
	return 0
}
