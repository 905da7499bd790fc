// Package testjob lists the configurations on which the library's own tests run a job.
package testjob

import (
	"context"
	"hash/crc32"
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

// Placements returns every transport with every placement of the worker. Of the local workers, and of the remote ones,
// one has two threads.
func Placements() []Config {
	var configs, auto []Config
	for _, c := range Transports() {
		local, remote := c.placed(settings.DPULocal), c.placed(offload.Simulated)
		auto = append(auto, c.placed(settings.DPUAuto))
		if c.Name == "sm" {
			local = local.twoThreads()
			remote.Options = append(remote.Options, mpitest.Transports("self", "sm", "tcp")) // sm reaches no other machine
			auto = append(auto, c.placed(settings.DPUAuto).twoThreads())
		} else {
			remote = remote.twoThreads()
		}
		configs = append(configs, c.placed(settings.DPUOff), local, remote)
	}
	return append(configs, auto...)
}

func (c Config) placed(placement string) Config {
	return c.With("dpu="+placement, mpitest.DPU(placement))
}

func (c Config) twoThreads() Config {
	return c.With("threads=2", mpitest.Setting(settings.DPUThreads, "2"))
}

// Sample returns all configurations or, of more than two in a short test, every second one. The test's name picks the half,
// so that a package's tests still cover all.
func Sample[C any](t *testing.T, all []C) (some []C) {
	t.Helper()
	if !testing.Short() || len(all) <= 2 {
		return all
	}
	for i := int(crc32.ChecksumIEEE([]byte(t.Name())) % 2); i < len(all); i += 2 {
		some = append(some, all[i])
	}
	return some
}

// Each runs f on n ranks, in a subtest for each configuration of a Sample.
func Each(t *testing.T, configs []Config, n int, f func(ctx context.Context, t *testing.T, world *mpi.Comm) error) {
	t.Helper()
	for _, c := range Sample(t, configs) {
		t.Run(c.Name, func(t *testing.T) {
			mpitest.Run(t, n, func(ctx context.Context, world *mpi.Comm) error { return f(ctx, t, world) }, c.Options...)
		})
	}
}
