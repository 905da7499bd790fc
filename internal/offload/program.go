package offload

import (
	"fmt"
	"os"

	"github.com/gorun-hpc/mpi/internal/offload/procedure"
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
