//go:build ucx && cgo && linux

package ucx_test

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

func TestOneEndOfAResetLinkIsEvicted(t *testing.T) {
	host := netns.Start(t, "a").Hosts[0]
	require.NoError(t, realjob.Variant{Tags: "ucx"}.Build(bin, "test/launch/testdata/blame"))
	cmd := host.Command(built("gorun"), gorun("-n", "2", "--dpu=off", "--keep-going", built("blame"), "shrink").Args[1:]...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	stdout := bufio.NewReader(pipe)
	for range 2 {
		_, err := stdout.ReadString('\n')
		require.NoError(t, err)
	}
	// The host has no connections but the job's.
	if killed, _ := host.Command("ss", "-HKtn").Output(); len(killed) == 0 {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		testenv.Missing(t, "ss -K", "use a kernel with CONFIG_INET_DIAG_DESTROY")
	}
	rest, _ := io.ReadAll(stdout)
	assert.Error(t, cmd.Wait())
	assert.Regexp(t, `the link from rank [01] .* broke: .*; rank 1 was evicted\n$`, stderr.String())
	assert.Contains(t, string(rest), "survivors [0]\n")
	assert.NotContains(t, string(rest), "survivors [1]")
}
