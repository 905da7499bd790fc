package mpi

import (
	"os"
	"strings"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// An Option overrides a setting that a rank otherwise takes from its GORUN_* environment.
// Of two for one setting, the later holds. A nil Option does nothing.
type Option func(*config)

type config struct {
	settings settings.Values
}

// Transports limits the job to the named transports, as gorun's --btl does.
func Transports(names ...string) Option { return Setting(settings.BTL, strings.Join(names, ",")) }

// Setting gives the setting with the given name, such as "GORUN_BUFFER", a value. docs/settings.md lists them.
func Setting(name, value string) Option { return func(c *config) { c.settings[name] = value } }

func configure(opts []Option) config {
	c := config{settings: settings.FromEnviron(os.Environ())}
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	return c
}
