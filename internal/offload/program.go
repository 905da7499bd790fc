package offload

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/internal/offload/procedure"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A Program is an executable with procedures, as one of its ranks was started. Run in the same way, it gets as far as
// Init, where it stands in as the worker.
type Program struct {
	Path string
	// Args begins with the command's name. A service uses neither Env nor Dir.
	Args, Env []string
	Dir       string
}

// started is taken before the application can change any of it.
var started = func() Program {
	dir, _ := os.Getwd() // without one, the worker starts wherever its parent is
	return Program{Args: append([]string(nil), os.Args...), Env: os.Environ(), Dir: dir}
}()

// OwnProgram returns the running program, or nil if it has no procedures and so any worker will do.
func OwnProgram() (*Program, error) {
	if !procedure.Any() {
		return nil, nil
	}
	p := started
	var err error
	if p.Path, err = os.Executable(); err != nil {
		return nil, fmt.Errorf("find the program, which has to be its own DPU worker: %w", err)
	}
	return &p, nil
}

// rankVariables are the beginnings of the variables that tie a process to a launcher, or that are meant for one rank.
var rankVariables = []string{
	settings.Agent + "=", settings.Rank + "=", settings.JobSize + "=", settings.LocalRank + "=", settings.LocalSize + "=",
	settings.Worker + "=", "GOMAXPROCS=", "PMI_", "PMIX_", "OMPI_COMM_WORLD_",
}

// WorkerEnv returns the environment in which the program is a local worker, and no rank.
func (p *Program) WorkerEnv() []string {
	return append(slices.DeleteFunc(slices.Clone(p.Env), func(pair string) bool {
		return slices.ContainsFunc(rankVariables, func(start string) bool { return strings.HasPrefix(pair, start) })
	}), AsProgramWorker)
}

// EndedEarly returns the error for a program that was started as a worker, and ended in the given way.
func (p *Program) EndedEarly(how string) error {
	return fmt.Errorf("%s has procedures, so it was started again as the DPU worker, but it %s before it reached Init: "+
		"up to there it has to run without input and without a rank's number", p.Path, how)
}
