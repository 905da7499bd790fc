package raw

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Neither an emulator nor a later core reorders what ARMv8.0 may, so this reads the code that such a core would run.
func TestFenceIsABarrierOnArm(t *testing.T) {
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	require.NoError(t, err)
	include := filepath.Join(strings.TrimSpace(string(root)), "pkg", "include")
	object := filepath.Join(t.TempDir(), "fence.o")
	build := exec.CommandContext(t.Context(), "go", "tool", "asm", "-S", "-p", "raw", "-I", include, "-o", object, "fence_arm64.s")
	build.Env = append(os.Environ(), "GOOS=linux", "GOARCH=arm64")
	listing, err := build.CombinedOutput()
	require.NoError(t, err, "%s", listing)
	assert.Regexp(t, `TEXT\s+\S*raw\.Fence\(SB\)(.*\n){1,4}.*DMB\s+\$11\n`, string(listing))
}
