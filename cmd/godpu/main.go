// Godpu runs the DPU worker of internal/offload as a service, on a BlueField or any other machine. See docs/dpu.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/trace"
)

const usage = `Usage: godpu --listen HOST:PORT   serve jobs until SIGTERM or SIGINT
       godpu --status HOST:PORT   print a running service's jobs and their counters

  --secret-file FILE   the secret that gorun must know too
                       (default $GORUN_DPU_SECRET_FILE, or ~/.config/gorun/dpu-secret)
  --threads N          threads for each job, at most one for each rank that it
                       serves (default $GORUN_DPU_THREADS, or the CPUs)
  --buffer SIZE        the most that a job's worker holds of requests whose
                       targets cannot take them yet
                       (default $GORUN_DPU_BUFFER, or 64MiB)
  --log text|json      the format of the log, on standard error (default text)
  --help, --version
`

type options struct {
	listen, status, log string
	version             bool
	// settings holds those that flags have given.
	settings settings.Values
}

func parse(args []string) (o options, err error) {
	flags := flag.NewFlagSet("godpu", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.listen, "listen", "", "")
	flags.StringVar(&o.status, "status", "", "")
	o.settings = settings.Values{}
	for name, setting := range map[string]string{"secret-file": settings.DPUSecretFile, "threads": settings.DPUThreads, "buffer": settings.DPUBuffer} {
		flags.Func(name, "", func(text string) error {
			if text != "" {
				o.settings[setting] = text
			}
			return offload.CheckSettings(o.settings)
		})
	}
	flags.StringVar(&o.log, "log", "text", "")
	flags.BoolVar(&o.version, "version", false, "")
	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.log != "text" && o.log != "json":
		return o, fmt.Errorf("--log %q: want text or json", o.log)
	case !o.version && (o.listen == "") == (o.status == ""):
		return o, errors.New("give one of --listen and --status")
	}
	return o, nil
}

func main() {
	offload.StandIn(offload.AsPlainWorker)
	os.Exit(execute(os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs godpu with the given arguments and returns its exit status.
func execute(args []string, stdout, stderr io.Writer) int {
	o, err := parse(args)
	values := settings.FromEnviron(os.Environ())
	maps.Copy(values, o.settings)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(stdout, usage)
		return 0
	case err != nil:
		fmt.Fprintf(stderr, "godpu: %v\n%s", err, usage)
		return 2
	case o.version:
		fmt.Fprintln(stdout, version())
	case o.status != "":
		err = printStatus(stdout, o.status, values)
	case o.log == "json":
		err = serve(o.listen, values, slog.New(slog.NewJSONHandler(stderr, nil)))
	default:
		err = serve(o.listen, values, slog.New(slog.NewTextHandler(stderr, nil)))
	}
	if err != nil {
		fmt.Fprintln(stderr, "godpu:", err)
		return 1
	}
	return 0
}

func version() string {
	var transports []string
	for _, f := range btl.Factories() {
		transports = append(transports, f.Name)
	}
	return fmt.Sprintf("%s (%s)", settings.Version("godpu"), strings.Join(transports, ","))
}

func serve(address string, values settings.Values, log *slog.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	for _, warning := range values.Misspelt() {
		log.Warn(warning)
	}
	service, err := offload.Listen(ctx, address, values, log)
	if err != nil {
		return err
	}
	// A thread that polls keeps its P, so one more is needed for the sessions and for making connections.
	least := runtime.GOMAXPROCS(0)
	service.OnThreads = func(total int) { runtime.GOMAXPROCS(max(least, total+1)) }
	log.Info("listening", "address", service.Address(), "version", version())
	service.Serve(ctx)
	log.Info("stopped")
	return nil
}

func printStatus(w io.Writer, address string, values settings.Values) error {
	jobs, err := offload.ServiceStatus(context.Background(), address, values)
	if err != nil {
		return err
	}
	var b strings.Builder
	fmt.Fprintf(&b, "jobs: %d\n", len(jobs))
	for _, j := range jobs {
		fmt.Fprintf(&b, "job %d: %d ranks, from %s, since %s\n", j.Number, j.Ranks, j.From, j.Started.Format(time.RFC3339))
		for i, s := range j.Shards {
			fmt.Fprintf(&b, "  thread %d: %.0f%% busy, serves local ranks %s\n", i, s.Percent(), trace.Ranges(s.Ranks))
		}
		if j.Buffer.Peak > 0 {
			fmt.Fprintf(&b, "  has buffered at most %d of %d bytes\n", j.Buffer.Peak, j.Buffer.Limit)
		}
		for _, name := range slices.Sorted(maps.Keys(j.Held)) {
			fmt.Fprintf(&b, "  holds %s: %d\n", name, j.Held[name])
		}
		for _, row := range j.Executed {
			fmt.Fprintf(&b, "  executed %s over %s: %d operations, %d bytes\n", row.Op, row.Transport, row.Ops, row.Bytes)
		}
		for _, row := range j.Issued {
			fmt.Fprintf(&b, "  issued %s over %s (%s): %d operations, %d bytes\n", row.Op, row.Transport, row.How, row.Ops, row.Bytes)
		}
	}
	_, err = io.WriteString(w, b.String())
	return err
}
