// Package topotest describes a machine for tests.
package topotest

import (
	"io/fs"
	"path"
	"strings"
	"testing/fstest"
)

// TwoSockets is the sysfs of a machine with CPUs 0 and 1 on node 0, and 2 and 3 on node 1. On node 0, eth0 shares a PCI
// switch with the GPU 0000:04:00.0, eth2 only its host bridge, and eth3 not even that. eth1 is on node 1.
var TwoSockets = describe()

func describe() fs.FS {
	sysfs := fstest.MapFS{}
	link := func(name, target string) {
		up := strings.Repeat("../", strings.Count(name, "/"))
		sysfs[name] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(up + target)}
	}
	for _, cpu := range []string{"node0/cpu0", "node0/cpu1", "node1/cpu2", "node1/cpu3"} {
		link("devices/system/node/"+cpu, "devices/system/cpu/"+path.Base(cpu))
	}
	const behindSwitch = "pci0000:00/0000:00:01.0/0000:01:00.0/"
	for _, d := range []struct{ link, function, below, node string }{
		{"class/net/eth0", behindSwitch + "0000:02:08.0/0000:03:00.0", "net/eth0", "0"},
		{"bus/pci/devices/0000:04:00.0", behindSwitch + "0000:02:10.0/0000:04:00.0", "", "0"},
		{"class/net/eth2", "pci0000:00/0000:00:02.0/0000:05:00.0", "net/eth2", "0"},
		{"class/net/eth3", "pci0000:40/0000:40:01.0/0000:41:00.0", "net/eth3", "0"},
		{"class/net/eth1", "pci0000:80/0000:80:01.0/0000:81:00.0", "net/eth1", "1"},
		{"class/infiniband/mlx5_1", "pci0000:80/0000:80:01.0/0000:81:00.0", "infiniband/mlx5_1", "1"},
		{"class/net/virtio", "pci0001:00/0001:00:03.0", "virtio0/net/virtio", "-1"},
	} {
		sysfs[path.Join("devices", d.function, "numa_node")] = &fstest.MapFile{Data: []byte(d.node + "\n")}
		link(d.link, path.Join("devices", d.function, d.below))
	}
	for name, lower := range map[string][]string{"lo": nil, "eth1.7": {"eth1"}, "bond-local": {"eth0", "eth2"}, "bond-across": {"eth0", "eth1"}} {
		link("class/net/"+name, "devices/virtual/net/"+name)
		for _, under := range lower {
			link("devices/virtual/net/"+name+"/lower_"+under, "class/net/"+under)
		}
	}
	return sysfs
}
