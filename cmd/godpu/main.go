// Godpu runs DPU workers as a service, on a BlueField or any other machine. See docs/godpu.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/cmd/godpu/internal/keeper"
	"github.com/gorun-hpc/mpi/cmd/godpu/internal/service"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

func main() {
	keeper.StandIn()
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
		err = printStatus(stdout, o, values)
	case o.log == "json":
		err = serve(o, values, slog.New(slog.NewJSONHandler(stderr, nil)))
	default:
		err = serve(o, values, slog.New(slog.NewTextHandler(stderr, nil)))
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

func serve(o options, values settings.Values, log *slog.Logger) error {
	signals := make(chan os.Signal, 2)
	proc.KeepIgnoring()
	signal.Notify(signals, proc.Heeded(syscall.SIGTERM, syscall.SIGINT)...)
	defer signal.Stop(signals)
	for _, warning := range values.Misspelt() {
		log.Warn(warning)
	}
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	s, err := service.Listen(ctx, o.listen, values, o.limits, log)
	if err != nil {
		return err
	}
	if o.metrics != "" {
		listener, err := net.Listen("tcp", o.metrics)
		if err != nil {
			return fmt.Errorf("--metrics: %w", err)
		}
		defer s.ServeMetrics(listener)()
		log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	}
	info := s.Info()
	log.Info("listening", "address", s.Address(), "max_jobs", info.MaxJobs, "job_memory_bytes", info.Memory,
		"allow_programs", info.AllowPrograms, "version", version())
	go func() {
		<-signals
		drained := s.Drain()
		log.Info("draining", "seconds", o.drain.Seconds())
		select {
		case <-drained:
			stop(nil)
		case <-time.After(o.drain):
			stop(fmt.Errorf("godpu is shutting down, and the job did not finish within its --drain of %v", o.drain))
		case <-signals:
			stop(errors.New("godpu was told to shut down at once"))
		}
	}()
	s.Serve(ctx)
	log.Info("stopped")
	return nil
}

func printStatus(w io.Writer, o options, values settings.Values) error {
	text, err := offload.ServiceStatus(context.Background(), o.status, values)
	if err != nil {
		return err
	}
	if o.json {
		out := json.NewEncoder(w)
		out.SetIndent("", "  ")
		return out.Encode(text)
	}
	var status service.Status
	if err := json.Unmarshal(text, &status); err != nil {
		return err
	}
	_, err = fmt.Fprint(w, status)
	return err
}
