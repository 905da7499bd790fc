//go:build ucx && cgo && linux

package ucx

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/testenv"
)

// describeHost replaces the host's RDMA devices with none, and returns a function that adds a file to the description.
func describeHost(t *testing.T) (add func(path, line string)) {
	devices, files, root := rdmaDevices, deviceFiles, t.TempDir()
	t.Cleanup(func() { rdmaDevices, deviceFiles = devices, files })
	rdmaDevices, deviceFiles = filepath.Join(root, "infiniband"), filepath.Join(root, "dev")
	return func(path, line string) {
		path = filepath.Join(root, path)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(line+"\n"), 0o644))
	}
}

func openUnasked() (btl.Module, error) { return open(btl.Config{MultiHost: true, Wake: func() {}}) }

// passedOver returns what the user is told of why the automatic choice does not take UCX.
func passedOver(t *testing.T) string {
	t.Helper()
	_, err := openUnasked()
	require.ErrorIs(t, err, btl.ErrUnavailable)
	if fallback := (*optional.Fallback)(nil); errors.As(err, &fallback) {
		return fallback.Reason
	}
	return ""
}

func TestADeviceThatDoesNotWorkIsPassedOver(t *testing.T) {
	add := describeHost(t)
	assert.Empty(t, passedOver(t), "a host without a device hears nothing")
	add("infiniband/mlx5_0/ports/1/state", "1: DOWN")
	assert.Equal(t, "mlx5_0 has no active port", passedOver(t))
	add("infiniband/mlx5_1/ports/1/state", "2: INIT")
	add("infiniband/mlx5_1/ports/2/state", "4: ACTIVE")
	assert.Contains(t, passedOver(t), "mlx5_0 has no active port; mlx5_1 has no device file")
	add("infiniband_verbs/uverbs7/ibdev", "mlx5_1")
	assert.Regexp(t, "mlx5_1: open .*/uverbs7: no such file", passedOver(t))
	add("dev/uverbs7", "")
	t.Setenv("UCX_TLS", "tcp,sm,self")
	assert.Contains(t, passedOver(t), "UCX")

	n := newProcess(t, 0)
	assert.False(t, n.hardware, "when asked for, UCX runs without the device")
	assert.Equal(t, "1s", n.overrides()["KEEPALIVE_INTERVAL"])
}

func TestOnlyRDMA(t *testing.T) {
	for tls, want := range map[string]string{
		"": "^tcp,sm", "all": "^tcp,sm", "^ud": "^ud,tcp,sm", "rc,tcp,posix,self": "rc,self", "tcp": "self",
	} {
		assert.Equal(t, want, onlyRDMA(tls), tls)
	}
}

func TestChosenBetweenHostsOnlyIfAMessageGetsThroughVerbs(t *testing.T) {
	testenv.Verbs(t)
	t.Setenv("UCX_TLS", "all")
	_, err := open(btl.Config{})
	require.ErrorIs(t, err, btl.ErrUnavailable)

	before := testenv.VerbsPackets(t)
	m, err := openUnasked()
	require.NoError(t, err)
	assert.Greater(t, testenv.VerbsPackets(t), before)
	assert.True(t, m.(*module).hardware)
	for _, r := range m.(*module).resources {
		assert.Contains(t, []string{"rxe0:1", "memory", "memory0"}, r.device)
		assert.NotContains(t, []string{"posix", "sysv"}, r.transport)
	}
	require.NoError(t, m.Close())

	if version() != 113 {
		return
	}
	defer func(n int) { trialPauses = n }(trialPauses)
	trialPauses = 300
	t.Setenv("UCX_UD_VERBS_ETH_DGID_CHECK", "y") // with which that UCX drops all that soft-RoCE brings
	assert.Contains(t, passedOver(t), "did not arrive")
}
