//go:build ucx && cgo && linux

package ucx

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

// That is how a rootless container runs.
func TestTheRootOfAUserNamespaceIsLimited(t *testing.T) {
	const inside = "MPI_TEST_IN_USER_NAMESPACE"
	if os.Getenv(inside) != "" {
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: 64 << 10}))
		require.Error(t, unix.Mlock(make([]byte, large)), "the kernel applies the limit")
		assert.Equal(t, pinLimit(48<<10), readPinLimit())
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), inside+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if cmd.Process == nil {
		testenv.Missing(t, "a user namespace", err.Error())
	}
	require.NoError(t, err, "%s", out)
}
