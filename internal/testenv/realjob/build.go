package realjob

import (
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// A Variant is a way to build. The zero value has no tags, whatever GOFLAGS says.
type Variant struct {
	Tags string
	// Env is added to the go command's environment.
	Env []string
}

// Build builds packages, named from the module's root, into dir.
func (v Variant) Build(dir string, packages ...string) error {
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
	require.NoError(t, listSources())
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
