package bml

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/btl"
	_ "github.com/gorun-hpc/mpi/btl/self" // the built-in transports register themselves
	_ "github.com/gorun-hpc/mpi/btl/sm"
	_ "github.com/gorun-hpc/mpi/btl/tcp"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A choice is a transport that the job may use.
type choice struct {
	btl.Factory
	requested bool
}

// tagged lists the transports that exist only under a build tag of the same name.
var tagged = []string{"ucx"}

// choose applies the BTL setting. A process can always reach itself, whatever the
// setting says. A worker is lenient: it may lack transports that the program registered.
func choose(values settings.Values, factories []btl.Factory, lenient bool) ([]choice, error) {
	names, exclude := values.Transports()
	var known []string
	var choices []choice
	for _, f := range factories {
		known = append(known, f.Name)
		named := slices.Contains(names, f.Name)
		if len(names) == 0 || named != exclude || f.Reach == btl.SameProcess {
			choices = append(choices, choice{f, named && !exclude})
		}
	}
	for _, name := range names {
		switch {
		case lenient || slices.Contains(known, name):
		case !slices.Contains(tagged, name):
			return nil, fmt.Errorf("unknown transport %q in %q: this program has %s", name, values[settings.BTL], strings.Join(known, ", "))
		case !exclude:
			return nil, fmt.Errorf("transport %s is not in this program: build it with cgo and -tags %[1]s", name)
		}
	}
	return encryptable(values, choices)
}

// encryptable leaves out, under the TLS setting, the transports that would carry plain text between hosts.
func encryptable(values settings.Values, choices []choice) ([]choice, error) {
	if on, err := values.Bool(settings.TLS); !on {
		return choices, err
	}
	plain := func(c choice) bool { return c.Reach == btl.AnyHost && c.Name != "tcp" }
	for _, c := range choices {
		if plain(c) && c.requested {
			return nil, fmt.Errorf("%s encrypts only tcp: drop it, or take %s out of %s", settings.TLS, c.Name, settings.BTL)
		}
	}
	return slices.DeleteFunc(choices, plain), nil
}
