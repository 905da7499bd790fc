//go:build linux

package launch_test

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

func TestTooFewPortsSayHowManyAreNeeded(t *testing.T) {
	t.Parallel()
	// The range is one port that the test holds, so that no other test can lose it.
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	settings := []string{"GORUN_BTL=self,tcp", fmt.Sprint("GORUN_TCP_PORTS=", l.Addr().(*net.TCPAddr).Port)}
	says := func(j *job, want string) {
		t.Helper()
		assert.NotZero(t, j.with(settings...).status())
		assert.Contains(t, j.stderr.String(), want)
	}
	says(launch(t, "-n", "2", "--dpu", "off", ring), "needs 2 ports on this host (one for each rank), and the range has 1")
	says(launch(t, "-n", "3", "--dpu", "local", ring), "needs 4 ports on this host (3 for its ranks and 1 for its DPU worker)")
	says(launch(t, "-n", "3", ring).with("GORUN_DPU_THREADS=2"), "needs 5 ports on this host (3 for its ranks and 2 for its DPU worker)")
	says(launch(t, "-n", "1", "--dpu", "off", ring), "needs at least 1 port on this host (one for each rank), and other jobs or programs")
	t.Run("Hydra", func(t *testing.T) {
		mpiexec := []string{testenv.Installed(t, "MPI_TEST_MPICH", "mpiexec.hydra", "mpich"), "-n", "3", ring}
		says(command(t, mpiexec...), "needs 3 ports on this host (one for each rank)")
		says(command(t, slices.Concat([]string{"env", "GORUN_DPU=local", "GORUN_DPU_THREADS=9"}, mpiexec)...), "needs 6 ports")
	})
}
