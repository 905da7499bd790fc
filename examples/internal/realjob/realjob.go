// Package realjob runs the examples as their users do: as processes under gorun.
package realjob

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/gorun-hpc/mpi"

var (
	bin   string
	build func() error
)

// Main runs the tests. It builds gorun and the named examples once, when a test first needs them.
func Main(m *testing.M, examples ...string) {
	var err error
	if bin, err = os.MkdirTemp("", "examples-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	args := []string{"build", "-buildvcs=false", "-o", bin, module + "/cmd/gorun"}
	for _, name := range examples {
		args = append(args, module+"/examples/"+name)
	}
	build = sync.OnceValue(func() error {
		if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
		return nil
	})
	m.Run()
}

// Path returns the executable of gorun or of an example.
func Path(t *testing.T, name string) string {
	t.Helper()
	require.NoError(t, build())
	return filepath.Join(bin, name)
}

// Gorun prepares a job. A job that hangs ends by itself, and says what its ranks were waiting for.
func Gorun(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	return exec.Command(Path(t, "gorun"), append([]string{"--timeout", "2m"}, args...)...)
}

// Run runs a command without the caller's GORUN_* settings, and requires an exit status.
func Run(t *testing.T, cmd *exec.Cmd, status int) (stdout, stderr string) {
	t.Helper()
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "GORUN_") })
	cmd.Env = append(cmd.Env, "GORUN_CACHE="+filepath.Join(bin, "cache"))
	var out, errs strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errs
	err := cmd.Run()
	require.Equal(t, status, cmd.ProcessState.ExitCode(), "%v: %v\n%s%s", cmd, err, &out, &errs)
	return out.String(), errs.String()
}
