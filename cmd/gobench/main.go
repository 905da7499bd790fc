// Gobench measures the library, alone under gorun or side by side with other MPIs.
// Run gobench --help for its flags. cmd/gobench/README.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
	"github.com/gorun-hpc/mpi/cmd/gobench/internal/compare"
	"github.com/gorun-hpc/mpi/internal/settings"
)

const (
	statusFailed = 1
	statusUsage  = 2

	defaultTime = 200 * time.Millisecond
	// prefixVar holds the default for compare's -mpi.
	prefixVar = "GOBENCH_MPI"
)

const runUsage = `Usage: gorun -n 2 gobench [flags] CASE[:NUMBER]...
       gobench compare [flags]

The first form prints a line for each case. The second compares the library with
other MPIs: see gobench compare --help.

Cases: %s

`

const compareUsage = `Usage: gobench compare [flags]

Builds the library's benchmarks and their C twin, runs them in turns, and prints
Markdown tables. It needs Go, and for the twin another MPI and a C compiler.

Groups: %s

`

func main() { os.Exit(execute(os.Args[1:])) }

// execute runs gobench with the given arguments and returns its exit status.
func execute(args []string) int {
	if len(args) > 0 && args[0] == "compare" {
		return compareMain(args[1:])
	}
	return runMain(args)
}

// parse reports whether to go on, and if not, with what status to end.
func parse(flags *flag.FlagSet, args []string, usage string) (status int, ok bool) {
	flags.SetOutput(io.Discard)
	version := flags.Bool("version", false, "print the version")
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
		flags.SetOutput(os.Stdout)
		flags.PrintDefaults()
		return 0, false
	}
	if err != nil {
		return fail(statusUsage, fmt.Errorf("%w (see %s --help)", err, flags.Name())), false
	}
	if *version {
		fmt.Println(settings.Version("gobench"))
	}
	return 0, !*version
}

func fail(status int, err error) int {
	fmt.Fprintln(os.Stderr, "gobench:", err)
	return status
}

func runMain(args []string) int {
	var o cases.Options
	flags := flag.NewFlagSet("gobench", flag.ContinueOnError)
	flags.DurationVar(&o.Time, "time", defaultTime, "how long to measure each case")
	flags.IntVar(&o.WorkerPID, "worker-pid", 0, "count the CPU time of this godpu `process`, on rank 1's machine")
	profile := flags.String("cpuprofile", "", "write a CPU profile of each rank to `FILE`.RANK")
	if status, ok := parse(flags, args, fmt.Sprintf(runUsage, strings.Join(cases.Names(), ", "))); !ok {
		return status
	}
	chosen, err := parseCases(flags.Args())
	if o.Time <= 0 {
		err = errors.New("-time must be positive")
	}
	if err != nil {
		return fail(statusUsage, err)
	}
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		work := func() error { return runCases(ctx, world, chosen, o) }
		if *profile == "" {
			return work()
		}
		return profiled(*profile+"."+strconv.Itoa(world.Rank()), work)
	})
	return 0
}

func parseCases(names []string) (chosen []cases.Case, err error) {
	if len(names) == 0 {
		return nil, errors.New("name a case, or compare (see gobench --help)")
	}
	for _, name := range names {
		c, err := cases.Parse(name)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, c)
	}
	return chosen, nil
}

func runCases(ctx context.Context, world *mpi.Comm, chosen []cases.Case, o cases.Options) error {
	for _, c := range chosen {
		result, err := c.Run(ctx, world, o)
		if err == nil && world.Rank() == 0 {
			_, err = fmt.Println(result)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func profiled(path string, work func() error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	err = pprof.StartCPUProfile(f)
	if err == nil {
		err = work()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, f.Close())
}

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
	list(&o.Settings, "settings", "`list` out of shm, tcp and ucx (default all)")
	list(&o.Peers, "peers", "`list` of peers such as ompi4, ompi and mpich, or none (default all that are found)")
	flags.Func("mpi", "`prefixes` of MPIs besides the one on PATH, separated by colons (default $"+prefixVar+")", func(text string) error {
		o.Prefixes = filepath.SplitList(text)
		return nil
	})
	flags.IntVar(&o.Rounds, "rounds", 5, "number of rounds")
	flags.DurationVar(&o.Time, "time", defaultTime, "how long to measure each case")
	flags.DurationVar(&o.Timeout, "timeout", 10*time.Second, "how long a case may overrun before it counts as hung")
	flags.BoolVar(&o.AllWays, "all-ways", false, "keep running the slower ways of each peer after the first two rounds")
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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := compare.Run(ctx, o, os.Stdout, os.Stderr); err != nil {
		return fail(statusFailed, err)
	}
	return 0
}
