//go:build linux && !arm64

package datatype_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

// The Cortex-A72 is a BlueField-2's processor. It has no arithmetic in half precision, so the kernels must need none.
func TestKernelsOnArm64(t *testing.T) {
	if testing.Short() {
		t.Skip("cross-compiles")
	}
	qemu := testenv.Program(t, "qemu-aarch64-static", "qemu-user-static")
	cmd := exec.Command("go", "test", "-exec", qemu+" -cpu cortex-a72", "-vet=off", "-v", "-run", "Kernels|Half|Halves", ".")
	cmd.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: TestVectorKernelsGiveThePortableBits")
}
