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
	"slices"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
	"github.com/gorun-hpc/mpi/internal/settings"
)

const (
	statusFailed = 1
	statusUsage  = 2
)

const runUsage = `Usage: gorun -n 2 gobench [flags] CASE[:NUMBER]...
       gobench compare [flags]

The first form prints a line for each case. The second compares the library with
other MPIs: see gobench compare --help.

Cases: %s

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
	o := cases.Options{OpenDevice: openDevice}
	flags := flag.NewFlagSet("gobench", flag.ContinueOnError)
	flags.DurationVar(&o.Time, "time", 200*time.Millisecond, "how long to measure each case")
	flags.IntVar(&o.WorkerPID, "worker-pid", 0, "count the CPU time of this godpu `process` and its descendants, on rank 1's machine")
	turns := flags.String("turns", "", "then run the cases that compare writes to the named pipes in this `directory`")
	procedures := flags.Bool("procedures", false, "declare the procedures even if no case named here needs them, for those of -turns")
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
	if *procedures || slices.ContainsFunc(chosen, cases.Case.NeedsProcedures) {
		cases.DeclareProcedures()
	}
	// With procedures, the worker is this program too, as far as here.
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		for _, c := range chosen {
			if err := runCase(ctx, world, c, o); err != nil {
				return err
			}
		}
		if *turns == "" {
			return nil
		}
		return takeTurns(ctx, world, *turns, o)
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

func runCase(ctx context.Context, world *mpi.Comm, c cases.Case, o cases.Options) error {
	result, err := c.Run(ctx, world, o)
	if err == nil && world.Rank() == 0 {
		_, err = fmt.Println(result)
	}
	return err
}
