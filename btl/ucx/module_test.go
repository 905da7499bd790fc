//go:build ucx && cgo && linux

package ucx

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/btltest"
	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/caller"
)

func TestMain(m *testing.M) {
	if !testenv.InGuest() {
		rdmaDevices = os.DevNull // the tests stay on loopback and in shared memory
	}
	testenv.ConfineUCX()
	goleak.VerifyTestMain(m)
}

var eachTLS = testenv.EachTLS

func TestConformance(t *testing.T) {
	t.Logf("UCX %d.%d", version()/100, version()%100)
	eachTLS(t, func(t *testing.T) { btltest.Run(t, btltest.Registered(t, "ucx")) })
}

func TestConformanceOverVerbs(t *testing.T) {
	testenv.Verbs(t)
	TestConformance(t)
}

func TestAnUnknownCaller(t *testing.T) {
	eachTLS(t, func(t *testing.T) { caller.Unknown(t, btltest.Registered(t, "ucx")) })
}

func TestChosenOnlyBetweenHostsWithADevice(t *testing.T) {
	defer func(dir string) { rdmaDevices = dir }(rdmaDevices)
	rdmaDevices = t.TempDir()
	_, err := open(btl.Config{MultiHost: true})
	require.ErrorIs(t, err, btl.ErrUnavailable)

	require.NoError(t, os.Mkdir(filepath.Join(rdmaDevices, "mlx5_0"), 0o755))
	_, err = open(btl.Config{})
	require.ErrorIs(t, err, btl.ErrUnavailable)
	m, err := open(btl.Config{MultiHost: true, Wake: func() {}})
	require.NoError(t, err)
	require.NoError(t, m.Close())
}

func TestOverridesYieldToTheUser(t *testing.T) {
	for tls, shared := range map[string]bool{
		"": true, "all": true, "sm,self": true, "rc,posix": true, "^tcp": true, "^posix": true,
		"tcp,self": false, "^sm": false, "^posix,sysv": false,
	} {
		t.Setenv("UCX_TLS", tls)
		require.Equal(t, shared, overrides()["MM_ERROR_HANDLING"] == "y", tls)
	}
	require.Contains(t, overrides(), "KEEPALIVE_INTERVAL")
	t.Setenv("UCX_KEEPALIVE_INTERVAL", "5s")
	require.NotContains(t, overrides(), "KEEPALIVE_INTERVAL")
}
