//go:build linux

package launch_test

import (
	"flag"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

var crowdSize = flag.Int("ranks", 130, "the size of the job in TestACrowdOnOneHost")

var crowd = filepath.Join(bin, "crowd")

func (j *job) crowdOK(size int) {
	j.t.Helper()
	verdict, costs, _ := strings.Cut(j.ends(0).stdout.String(), "\n")
	assert.Equal(j.t, fmt.Sprint("ok ", size), verdict)
	j.t.Log(costs)
}

func withFiles(limit int, words ...string) []string {
	return append([]string{faults(), "confine", fmt.Sprint("files=", limit)}, words...)
}

// No rank could connect to all others under this limit.
func TestACrowdOnOneHost(t *testing.T) {
	launch(t, append([]string{"-n", strconv.Itoa(*crowdSize)}, withFiles(128, crowd)...)...).crowdOK(*crowdSize)
}

// With more than 64 ranks, their places take two levels of the tree.
func TestACrowdUnderPMI(t *testing.T) {
	t.Parallel()
	command(t, testenv.Installed(t, "MPI_TEST_MPICH", "mpiexec.hydra", "mpich"), "-n", "66", crowd).crowdOK(66)
}

func TestRunningOutOfDescriptorsEndsTheJob(t *testing.T) {
	t.Parallel()
	j := launch(t, append([]string{"-n", "72", "--dpu=off", "--btl=self,tcp"}, withFiles(74, crowd, "dense")...)...)
	assert.NotZero(t, j.status())
	assert.Contains(t, j.stderr.String(), "too many open files")
}
