package offload

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

func TestAShardsThreadIsBound(t *testing.T) {
	cores, err := proc.Cores()
	require.NoError(t, err)
	cpus := slices.Concat(cores...)
	if len(cpus) < 2 {
		t.Skip("every thread has the same one CPU")
	}
	bound := func() (threads int) {
		names, _ := filepath.Glob("/proc/self/task/*/status")
		for _, name := range names {
			status, _ := os.ReadFile(name) // the thread may have ended
			threads += strings.Count(string(status), "Cpus_allowed_list:\t"+strconv.Itoa(cpus[1])+"\n")
		}
		return threads
	}
	before := bound()
	w, err := startShards(testSpec(), []assignment{{ranks: []int{0}, cpus: cpus[1:2]}, {ranks: []int{1}}})
	require.NoError(t, err)
	assert.Eventually(t, func() bool { return bound() == before+1 }, 30*time.Second, time.Millisecond)
	assert.NoError(t, w.Close())
}
