// Package realjob runs this module's programs in tests as their users do: as processes under gorun.
package realjob

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// Main builds gorun and the given packages, named from the module's root, and runs the tests.
// They get none of the caller's GORUN_* settings, apart from the one that testenv.ConfineUCX makes, no allocation,
// and a cache of their own.
func Main(m *testing.M, packages ...string) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "GORUN_") && name != settings.UCXSoftwareRMA {
			os.Unsetenv(name)
		}
	}
	LeaveAllocation()
	defer os.RemoveAll(Dir())
	os.Setenv("GORUN_CACHE", filepath.Join(Dir(), "cache"))
	if err := (Variant{}).Build(Dir(), append(packages, "cmd/gorun")...); err != nil {
		panic(err)
	}
	m.Run()
}

// LeaveAllocation unsets the variables of batch systems and other launchers, so that tests which a developer runs
// inside a job stay on this host.
func LeaveAllocation() {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); allocationVariable.MatchString(name) {
			os.Unsetenv(name)
		}
	}
}

var allocationVariable = regexp.MustCompile(`^(SLURMD?|PBS|LSB|SGE|PMIX?|OMPI_COMM_WORLD|I_MPI|HYDRA|PET|TORCHELASTIC|MASTER)_|^(PE_HOSTFILE|NSLOTS|NHOSTS|(LOCAL_|GROUP_)?(RANK|WORLD_SIZE)|JOB_COMPLETION_INDEX)$|_MCA_.*_default_(hostfile|slots)$`)

// Dir returns the directory of Main's programs. Tests may keep files there until Main returns.
var Dir = sync.OnceValue(func() string {
	dir, err := os.MkdirTemp("", "job-")
	if err != nil {
		panic(err)
	}
	return dir
})

// Path returns the executable of one of Main's programs.
func Path(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(Dir(), name)
}

// Gorun prepares a job. A job that hangs ends by itself, and says what its ranks were waiting for.
func Gorun(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return exec.Command(Path(t, "gorun"), append([]string{"--timeout", "2m"}, args...)...)
}

// Run runs a command, and requires an exit status.
func Run(t testing.TB, cmd *exec.Cmd, status int) (stdout, stderr string) {
	t.Helper()
	Watch(t)
	var out, errs strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errs
	err := cmd.Run()
	require.Equal(t, status, cmd.ProcessState.ExitCode(), "%v: %v\n%s%s", cmd, err, &out, &errs)
	return out.String(), errs.String()
}
