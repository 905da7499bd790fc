package tcp

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInterfacesOnOneDeviceAreOneEnd(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"eth0/speed": "25000\n", "vlan/lower_eth0": "", "virtio/speed": "-1\n",
		"bond/speed": "2000\n", "bond/lower_eth1": "", "bond/lower_eth2": "",
	} {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	var n network
	for _, iface := range []string{"eth0", "eth0", "vlan", "virtio", "bond"} {
		n.add(dir, iface, loopback4)
	}
	assert.Equal(t, []string{"eth0", "virtio", "bond"}, n.devices)
	assert.Equal(t, []end{{0, 25000}, {0, 25000}, {0, 25000}, {1, 0}, {2, 2000}}, n.ends)
}

func TestProspectsOfFurtherLanes(t *testing.T) {
	docker, other := netip.MustParseAddrPort("172.17.0.1:1"), netip.MustParseAddrPort("10.0.0.2:1")
	n := network{ips: []netip.Addr{loopback4, docker.Addr()}, ends: []end{{0, 10000}, {1, 100000}}}
	for name, c := range map[string]struct {
		target       target
		some, faster bool
	}{
		"the same device":     {target{other, end{0, 10000}}, false, false},
		"this host's address": {target{docker, end{1, 10000}}, false, false},
		"much slower":         {target{other, end{1, 1000}}, false, false},
		"as fast":             {target{other, end{1, 10000}}, true, false},
		"of unknown speed":    {target{other, end{1, 0}}, true, false},
		"faster":              {target{other, end{1, 25000}}, true, true},
	} {
		some, faster := n.prospects(path{n.ends[0], end{0, 10000}}, []target{c.target})
		assert.Equal(t, []bool{c.some, c.faster}, []bool{some, faster}, name)
	}
}

func TestAConnectionGivesWayOnlyToAFasterOneThatHasAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r race
		waits := func(speed uint32) time.Duration {
			began := time.Now()
			r.giveWay(context.Background(), speed)
			return time.Since(began)
		}
		leave := r.enter(10000)
		assert.Zero(t, waits(10000))
		assert.Zero(t, waits(0))
		assert.Equal(t, maxGivingWay, waits(1000))
		time.AfterFunc(time.Millisecond, leave)
		assert.Equal(t, time.Millisecond, waits(1000))
	})
}
