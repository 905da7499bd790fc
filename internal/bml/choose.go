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
	list, exclude := strings.CutPrefix(strings.TrimSpace(values[settings.BTL]), "^")
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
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
	return choices, nil
}
