package core

import (
	"os"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// An Option overrides one setting. The Option types of mpi and mpitest are built on it.
type Option struct {
	name, value string
}

// Set returns the option that gives a setting a value.
func Set(name, value string) Option { return Option{name, value} }

// Settings returns the environment's settings with the options applied.
func Settings[O ~struct{ name, value string }](opts []O) settings.Values {
	values := settings.FromEnviron(os.Environ())
	for _, o := range opts {
		if opt := Option(o); opt.name != "" {
			values[opt.name] = opt.value
		}
	}
	return values
}
