package realjob

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv"
)

// A Variant is a way to build. The zero value has no tags, whatever GOFLAGS says.
type Variant struct {
	Tags string
	// Env is added to the go command's environment.
	Env []string
}

// ProgramsVar names the directory through which .ci/verbs hands programs to its guest, where compiling takes too long.
const ProgramsVar = "MPI_TEST_PROGRAMS"

// Build builds packages, named from the module's root, into dir.
// In the verbs guest it finds only those that TestMain builds, because that alone has run outside too.
func (v Variant) Build(dir string, packages ...string) error {
	if os.Getenv(ProgramsVar) == "" {
		return v.compile(dir, packages)
	}
	store := filepath.Join(os.Getenv(ProgramsVar), "tags-"+v.Tags)
	if !testenv.InGuest() {
		return v.compile(store, packages)
	}
	for _, name := range packages {
		program := filepath.Join(store, path.Base(name))
		if _, err := os.Stat(program); err != nil {
			return fmt.Errorf("the guest has only the programs that TestMain builds: %w", err)
		}
		if err := os.Symlink(program, filepath.Join(dir, path.Base(name))); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func (v Variant) compile(dir string, packages []string) error {
	// Debugging information takes a third of the linker's time.
	args := []string{"build", "-buildvcs=false", "-ldflags=-s -w", "-tags=" + v.Tags, "-o", dir + "/"}
	for _, name := range packages {
		args = append(args, settings.Module+"/"+name)
	}
	cmd := exec.Command("go", args...)
	cmd.Env = append(cmd.Environ(), v.Env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	return nil
}

// Watch makes go test's cached result depend on all the module's files. Without it a test would
// count as passed after a change to a program that it builds but does not import.
func Watch(t testing.TB) {
	t.Helper()
	if !testenv.InGuest() { // whose results are never cached
		require.NoError(t, listSources())
	}
}

// listSources relies on go test recording the size and time of each entry of a directory that a test opens.
var listSources = sync.OnceValue(func() error {
	root, err := root()
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
})

// Root returns the module's directory.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := root()
	require.NoError(t, err)
	return dir
}

var root = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", settings.Module).Output()
	return strings.TrimSuffix(string(out), "\n"), err
})
