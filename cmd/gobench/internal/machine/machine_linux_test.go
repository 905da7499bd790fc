package machine

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

// statuses returns the status in /proc of each of this process's threads, and of a child process.
func statuses(t *testing.T) (all []string) {
	t.Helper()
	paths, err := filepath.Glob("/proc/" + strconv.Itoa(os.Getpid()) + "/task/*/status")
	require.NoError(t, err)
	for _, path := range append(paths, "/proc/self/status") {
		status, err := exec.Command("cat", path).Output()
		require.NoError(t, err)
		all = append(all, string(status))
	}
	return all
}

// values returns the distinct values that the statuses have for a key.
func values(statuses []string, key string) map[string]bool {
	found := map[string]bool{}
	for _, status := range statuses {
		if match := regexp.MustCompile(`(?m)^` + key + `:\t(.*)`).FindStringSubmatch(status); match != nil {
			found[match[1]] = true
		}
	}
	return found
}

func TestRoundTripLeavesNoThreadBound(t *testing.T) {
	if found, err := cores(); err != nil || len(found) < 2 || runtime.GOMAXPROCS(0) < 2 {
		testenv.Missing(t, "two cores", "use a larger machine")
	}
	before := values(statuses(t), "Cpus_allowed_list")
	assert.Positive(t, RoundTrip())
	assert.Equal(t, before, values(statuses(t), "Cpus_allowed_list"))
}

func TestSlowSyscallsReachesAllThreadsAndChildren(t *testing.T) {
	before := values(statuses(t), "Seccomp_filters")
	if len(before) != 1 {
		testenv.Missing(t, "a kernel that counts seccomp filters", "use Linux 5.9 or later")
	}
	require.NoError(t, SlowSyscalls())
	after := values(statuses(t), "Seccomp_filters")
	assert.Len(t, after, 1)
	assert.NotEqual(t, before, after)
}
