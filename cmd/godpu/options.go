package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/gorun-hpc/mpi/cmd/godpu/internal/service"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
)

const usage = `Usage: godpu --listen HOST:PORT            serve jobs until SIGTERM or SIGINT
       godpu --status HOST:PORT [--json]   print a running service's jobs and their counters

  --secret-file FILE   the secret that gorun must know too
                       (default $GORUN_DPU_SECRET_FILE, or ~/.config/gorun/dpu-secret)
  --allow-programs     run programs with procedures, which lets anybody who
                       knows the secret run any code here as this user
  --max-jobs N         jobs at a time (default 8, or as many as fit in memory)
  --memory SIZE        memory for each job (default: an equal share of three
                       quarters of the machine's)
  --threads N          threads for each job, at most one for each rank that it
                       serves (default $GORUN_DPU_THREADS, or the CPUs)
  --os-threads N       threads of any kind that a job may have (default 1000)
  --buffer SIZE        the most that a job's worker holds of requests whose
                       targets cannot take them yet
                       (default $GORUN_DPU_BUFFER, or 64MiB)
  --start-timeout TIME how long a program may take to reach mpi.Init (default 1m)
  --drain TIME         how long jobs may go on after SIGTERM or SIGINT (default 1m)
  --metrics HOST:PORT  serve /metrics and /healthz there, without a secret
  --log text|json      the format of the log, on standard error (default text)
  --help, --version
`

type options struct {
	listen, status, metrics, log string
	version, json                bool
	drain                        time.Duration
	limits                       service.Limits
	// settings holds those that flags have given.
	settings settings.Values
}

func parse(args []string) (o options, err error) {
	flags := flag.NewFlagSet("godpu", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.listen, "listen", "", "")
	flags.StringVar(&o.status, "status", "", "")
	flags.StringVar(&o.metrics, "metrics", "", "")
	o.settings = settings.Values{}
	for name, setting := range map[string]string{"secret-file": settings.DPUSecretFile, "threads": settings.DPUThreads, "buffer": settings.DPUBuffer} {
		flags.Func(name, "", func(text string) error {
			if text != "" {
				o.settings[setting] = text
			}
			return offload.CheckSettings(o.settings)
		})
	}
	o.limits.OSThreads = 1000
	for name, count := range map[string]*int{"max-jobs": &o.limits.MaxJobs, "os-threads": &o.limits.OSThreads} {
		flags.Func(name, "", func(text string) (err error) {
			if *count, err = strconv.Atoi(text); err != nil || *count < 1 {
				return errors.New("want a number, 1 or more")
			}
			return nil
		})
	}
	flags.Func("memory", "", func(text string) (err error) {
		if o.limits.Memory, err = (settings.Values{"size": text}).Size("size", 0); err != nil || o.limits.Memory == 0 {
			return errors.New("want a size such as 512MiB or 4GiB")
		}
		return nil
	})
	flags.BoolVar(&o.limits.AllowPrograms, "allow-programs", false, "")
	flags.DurationVar(&o.limits.Start, "start-timeout", time.Minute, "")
	flags.DurationVar(&o.drain, "drain", time.Minute, "")
	flags.StringVar(&o.log, "log", "text", "")
	flags.BoolVar(&o.json, "json", false, "")
	flags.BoolVar(&o.version, "version", false, "")
	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.log != "text" && o.log != "json":
		return o, fmt.Errorf("--log %q: want text or json", o.log)
	case o.drain < 0:
		return o, fmt.Errorf("--drain %v: want a time such as 0s or 10m", o.drain)
	case o.limits.Start <= 0:
		return o, fmt.Errorf("--start-timeout %v: want a time above zero", o.limits.Start)
	case !o.version && (o.listen == "") == (o.status == ""):
		return o, errors.New("give one of --listen and --status")
	case o.json && o.status == "":
		return o, errors.New("--json is for --status; for the log, give --log json")
	}
	return o, nil
}
