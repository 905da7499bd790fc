//go:build ucx && cgo && linux

package ucx

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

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

func TestOverridesYieldToTheUser(t *testing.T) {
	for tls, shared := range map[string]bool{
		"": true, "all": true, "sm,self": true, "rc,posix": true, "^tcp": true, "^posix": true,
		"tcp,self": false, "^sm": false, "^posix,sysv": false,
	} {
		t.Setenv("UCX_TLS", tls)
		require.Equal(t, shared, new(module).overrides()["MM_ERROR_HANDLING"] == "y", tls)
	}
	require.Contains(t, new(module).overrides(), "KEEPALIVE_INTERVAL")
	t.Setenv("UCX_KEEPALIVE_INTERVAL", "5s")
	require.NotContains(t, new(module).overrides(), "KEEPALIVE_INTERVAL")
}
