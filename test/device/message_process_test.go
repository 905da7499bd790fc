package device_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

// asRank makes TestMessagesBetweenProcesses a rank of the job that it has started.
const asRank = "DEVICE_TEST_AS_RANK"

// processJobs has a transport for each job, and further flags of gorun.
var processJobs = [][]string{{"tcp"}, {"tcp", "--tls"}, {"sm", "--trace", "trace.json"}}

func TestMessagesBetweenProcesses(t *testing.T) {
	if os.Getenv(asRank) != "" {
		world, err := mpi.Init(t.Context())
		require.NoError(t, err)
		eachDevice(t, func(t *testing.T, d device.Device) {
			m := messenger{world, t, t.Context(), d}
			m.exchange(1-m.Rank(), smallPool)
			m.ring(beyondPool)
			m.checkPool()
		})
		assert.NoError(t, world.Close(context.Background()))
		return
	}
	realjob.LeaveAllocation()
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, realjob.Variant{}.Build(dir, "cmd/gorun"))
	self, err := os.Executable()
	require.NoError(t, err)
	for _, job := range processJobs {
		transport := job[0]
		if transport == "sm" && runtime.GOOS != "linux" {
			continue
		}
		args := slices.Concat([]string{"--timeout", "2m", "-n", "2", "--btl", "self," + transport, "--stats"}, job[1:], []string{self, "-test.run=^" + t.Name() + "$"})
		cmd := exec.Command(filepath.Join(dir, "gorun"), args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), asRank+"=1", settings.DeviceBuffer+"="+strconv.Itoa(smallPool), "GORUN_CACHE="+dir)
		stdout, stderr := realjob.Run(t, cmd, 0)
		assert.Equal(t, 2, strings.Count(stdout, "PASS"), stdout)
		assert.Regexp(t, transport+` +send +staged`, stderr)
		assert.Regexp(t, transport+` +receive +staged`, stderr)
	}
}
