//go:build !(ucx && cgo && linux)

package ucx_test

import (
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

// TestUCX lets a plain go test reach the tests that need the tag, wherever UCX is installed.
func TestUCX(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the library again, with the tag ucx")
	}
	if runtime.GOOS != "linux" {
		t.Skip("the UCX transport is for Linux")
	}
	testenv.Library(t, "ucx", "libucx-dev")
	realjob.Watch(t)
	cmd := exec.Command("go", "test", "-tags", "ucx", "../../btl/ucx", "../../internal/bml", ".")
	// Without cgo the tag would select this test again.
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=1")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}
