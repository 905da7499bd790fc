package settings

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Source returns the root of the module's source, for building its commands there with GOWORK=off. A module that only
// imports the library may be unable to build them, because go get leaves their dependencies out of its go.sum.
//
// It prefers the copy that the module in dir uses, then the release archive that the running
// command came in, then the copy that go install left in the module cache.
func Source(ctx context.Context, dir string) (string, error) {
	if _, err := exec.LookPath("go"); err != nil {
		return "", fmt.Errorf("it takes Go: %w", err)
	}
	if root := askGo(ctx, dir, "list", "-m", "-f", "{{.Dir}}", Module); isSource(root) {
		return root, nil
	}
	if self, err := os.Executable(); err == nil {
		if root := filepath.Dir(filepath.Dir(self)); isSource(root) {
			return root, nil
		}
	}
	if root := filepath.Join(askGo(ctx, "/", "env", "GOMODCACHE"), Module+"@"+moduleVersion()); isSource(root) {
		return root, nil
	}
	return "", fmt.Errorf("the source of %s is not at hand: run this in a checkout, or in a module that requires it and does not vendor it", Module)
}

// askGo returns what the go command prints, which is nothing if it fails.
func askGo(ctx context.Context, dir string, args ...string) string {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	out, _ := cmd.Output()
	return strings.TrimSuffix(string(out), "\n")
}

func isSource(root string) bool {
	text, _ := os.ReadFile(filepath.Join(root, "go.mod"))
	return filepath.IsAbs(root) && strings.HasPrefix(string(text), "module "+Module+"\n")
}
