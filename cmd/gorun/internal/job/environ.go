package job

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/program"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// goVariables are those of Go's runtime that ranks on all hosts get from gorun.
var goVariables = []string{"GOMAXPROCS", "GORACE", proto.CoverDir}

// environ returns what an app's ranks get on top of their host's environment. Later pairs win.
func (o *options) environ(a app) []string {
	var env []string
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, settings.Prefix) || slices.Contains(goVariables, name) {
			env = append(env, pair)
		}
	}
	for _, export := range slices.Concat(o.exports, a.exports, a.ownExports) {
		if strings.Contains(export, "=") {
			env = append(env, export)
		} else if value, set := os.LookupEnv(export); set {
			env = append(env, export+"="+value)
		} else {
			warn("-x %s: the variable is not set", export)
		}
	}
	if o.build.Cover && proto.CoverDirIn(env) == "" {
		env = append(env, proto.CoverDir+"="+defaultCoverDir)
	}
	if o.btl != "" {
		env = append(env, settings.BTL+"="+o.btl)
	}
	if o.tls {
		env = append(env, settings.TLS+"=1")
	}
	if o.stats {
		env = append(env, settings.Stats+"=1")
	}
	if o.trace != "" {
		env = append(env, settings.Trace+"="+o.trace)
	}
	if o.cpuProfile != "" {
		env = append(env, settings.CPUProfile+"="+o.cpuProfile)
	}
	return env
}

// warnOfMisspelt warns of each name once, however many apps and ranks have it.
func (o *options) warnOfMisspelt(values settings.Values) {
	for _, text := range values.Misspelt() {
		if !o.warned[text] {
			o.warned[text] = true
			warn("%s", text)
		}
	}
}

// workerFor returns the user's choice of worker for a host, if any.
func (o *options) workerFor(h *host, values settings.Values) string {
	return offload.AddressFor(cmp.Or(o.dpu, h.DPU, values[settings.DPU]), h.Name)
}

func (o *options) buildFlags(values settings.Values) program.Flags {
	flags := o.build
	flags.Needed = buildTags(values)
	return flags
}

// buildTags returns the build tags that the allowed transports need.
func buildTags(values settings.Values) []string {
	if names, exclude := values.Transports(); slices.Contains(names, "ucx") && !exclude {
		return []string{"ucx"}
	}
	return nil
}
