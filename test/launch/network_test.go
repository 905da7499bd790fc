//go:build linux

package launch_test

import (
	"fmt"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// network makes hosts a, b and c, runs a script on each with its number from 1 as $1, and returns a starter of 3+1+1 ranks.
func network(t *testing.T, script string) (*netns.Cluster, starter) {
	t.Helper()
	c := netns.Start(t, "a", "b", "c")
	for i, h := range c.Hosts {
		require.NoError(t, h.Run("sh", "-ec", script, "sh", fmt.Sprint(i+1)))
	}
	return c, under(t, "-H", "a:3,b,c", "--rsh", c.Rsh)
}

// clutter gives every host the same address on a bridge of its own, an interface that is down, and
// a subnet whose packets vanish, because its neighbours' hardware addresses are wrong.
const clutter = `
ip link add docker0 type bridge; ip addr add 172.17.0.1/16 dev docker0; ip link set docker0 up
ip link add dead0 type bridge; ip addr add 10.79.0.$1/24 dev dead0
ip addr add 10.78.0.$1/24 dev eth0
for i in 1 2 3; do [ $i = $1 ] || ip neigh add 10.78.0.$i lladdr 02:00:00:00:00:99 dev eth0; done`

func TestTCPNeedsNoFlags(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"clutter": clutter,
		// Each pair of hosts has one subnet in common, and each a different one.
		"subnets":   `ip addr flush dev eth0; for net in $1 $(($1 % 3 + 1)); do ip addr add 10.77.$net.$1/24 dev eth0; done`,
		"IPv6 only": `ip -4 addr flush dev eth0; ip -4 addr flush dev lo; ip addr add fd77::$1/64 dev eth0 nodad`,
	} {
		t.Run(name, func(t *testing.T) {
			_, start := network(t, script)
			start(suite, "collectives", "appends").passesSuite()
		})
	}
}

func TestAFailureToConnectListsEveryAddress(t *testing.T) {
	t.Parallel()
	c, _ := network(t, clutter)
	require.NoError(t, c.Cut(c.Hosts[1]))
	j := launch(t, "-H", "a,b", "--rsh", c.Rsh, suite, "ring").with("GORUN_LINK_TIMEOUT=2s").ends(1)
	for _, want := range []string{`10\.77\.0\.[12]:\d+: \w`, `10\.78\.0\.[12]:\d+: i/o timeout`, `172\.17\.0\.1:\d+: \w`} {
		assert.Regexp(t, "no TCP connection: .*"+want, j.stderr.String())
	}
}

func TestEveryListenerKeepsToItsInterfacesAndPorts(t *testing.T) {
	t.Parallel()
	c, start := network(t, clutter)
	listeners := func(j *job, ranks int) []string {
		j.ready(ranks)
		out, err := c.Hosts[0].Command("ss", "-Hltn").Output()
		require.NoError(t, err)
		j.signal(syscall.SIGTERM).status()
		return regexp.MustCompile(`\S+:\d+`).FindAllString(string(out), -1)
	}
	const ports = "GORUN_TCP_PORTS=20000-20003"
	on := func(ip string) []string { return []string{ip + ":20000", ip + ":20001", ip + ":20002", ip + ":20003"} }
	// Host a has three ranks, which leave its worker the port for one thread.
	assert.ElementsMatch(t, on("10.77.0.1"), listeners(start("--dpu=local", ring, "spin").with(ports, "GORUN_TCP_IF=10.77.0.0/24"), 5))
	assert.ElementsMatch(t, on("127.0.0.1"), listeners(launch(t, "-H", "a:3", "--rsh", c.Rsh, "--dpu=local", ring, "spin").with(ports), 3))
	start(suite, "ring").with("GORUN_TCP_IF=^docker0,10.78.0.0/24").passesSuite()
	assert.Contains(t, start(ring).with("GORUN_TCP_IF=ib0").ends(1).stderr.String(), "eth0 10.77.0.")
}
