//go:build ucx && cgo && linux

package ucx

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

func TestALargePutUsesTwoVerbsDevices(t *testing.T) {
	testenv.Verbs(t)
	if version() < 116 {
		return // UCX's older protocols use one
	}
	shell := func(script string) {
		out, err := exec.Command("sh", "-ec", script).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	shell(`ip link add rail1 mtu 9000 type dummy; ip address add 10.99.77.1/24 dev rail1; ip link set rail1 up
		rdma link add rxe1 type rxe netdev rail1`)
	t.Cleanup(func() { shell("rdma link delete rxe1; ip link delete rail1") })
	t.Setenv("UCX_IB_ROCE_LOCAL_SUBNET", "y")
	p := newDevicePair(t)
	lanes, _ := p.conn(p.a, p.b).Lanes()
	require.Len(t, lanes, 2)

	packets := func(device string) int {
		t.Setenv(testenv.VerbsVar, device)
		return testenv.VerbsPackets(t)
	}
	const size, mtu = 1 << 20, 4 << 10
	before := map[string]int{"rxe0": packets("rxe0"), "rxe1": packets("rxe1")}
	p.send(make([]byte, size), filled(size, 1))
	for device, n := range before {
		assert.Greater(t, packets(device)-n, size/mtu/3, device)
	}
}
