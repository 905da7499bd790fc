package service

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
)

func TestByDefaultAllJobsFitInTheMachine(t *testing.T) {
	const mib, gib = 1 << 20, 1 << 30
	for _, c := range []struct {
		machine     int
		windows     string
		given, want Limits
		resident    int
	}{
		{16 * gib, "", Limits{}, Limits{MaxJobs: 8, Memory: 1536 * mib}, 1104 * mib},
		{gib, "", Limits{}, Limits{MaxJobs: 4, Memory: 192 * mib}, 96 * mib},
		{16 * gib, "", Limits{MaxJobs: 2}, Limits{MaxJobs: 2, Memory: 6 * gib}, 4560 * mib},
		{16 * gib, "", Limits{Memory: 5 * gib}, Limits{MaxJobs: 2, Memory: 5 * gib}, 3792 * mib},
		{16 * gib, "5G", Limits{}, Limits{MaxJobs: 2, Memory: 6 * gib}, 5 * gib},
	} {
		resident, err := c.given.settle(settings.Values{settings.DPUMemory: c.windows}, c.machine)
		require.NoError(t, err)
		assert.Equal(t, c.want, c.given)
		assert.Equal(t, c.resident, resident)
	}
	_, err := (&Limits{MaxJobs: 100}).settle(nil, gib)
	assert.ErrorContains(t, err, "each job would get 7 MiB of memory, and needs 128 MiB")
}
