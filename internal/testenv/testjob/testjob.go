// Package testjob lists the configurations on which the library's own tests run a job.
package testjob

import (
	"context"
	"runtime"
	"slices"
	"testing"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/mpitest"
)

// A Config is a named set of options.
type Config struct {
	Name    string
	Options []mpitest.Option
}

// With returns c with more options, and a name to tell.
func (c Config) With(name string, opts ...mpitest.Option) Config {
	return Config{c.Name + "," + name, slices.Concat(c.Options, opts)}
}

// Transports returns one configuration for each transport that this build has between ranks.
func Transports() []Config {
	configs := []Config{{"tcp", []mpitest.Option{mpitest.Transports("self", "tcp")}}}
	if runtime.GOOS == "linux" {
		configs = append(configs, Config{"sm", []mpitest.Option{mpitest.Transports("self", "sm")}})
	}
	return configs
}

// Placements returns every transport with every placement of the worker.
func Placements() []Config {
	var configs []Config
	for _, c := range Transports() {
		for _, placement := range []string{settings.DPUOff, settings.DPULocal} {
			configs = append(configs, c.With("dpu="+placement, mpitest.DPU(placement)))
		}
		remote := c.With("dpu="+offload.Simulated, mpitest.DPU(offload.Simulated))
		if c.Name == "sm" { // which reaches no other machine
			remote.Options = append(remote.Options, mpitest.Transports("self", "sm", "tcp"))
		}
		configs = append(configs, remote)
	}
	return configs
}

// Each runs f on n ranks, in a subtest for each configuration.
func Each(t *testing.T, configs []Config, n int, f func(ctx context.Context, t *testing.T, world *mpi.Comm) error) {
	t.Helper()
	for _, c := range configs {
		t.Run(c.Name, func(t *testing.T) {
			mpitest.Run(t, n, func(ctx context.Context, world *mpi.Comm) error { return f(ctx, t, world) }, c.Options...)
		})
	}
}
