package topo_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/topo"
	"github.com/gorun-hpc/mpi/internal/testenv/topotest"
)

func TestDevicesAreLocated(t *testing.T) {
	for link, want := range map[string]string{
		"class/net/eth0":          "NUMA node 0, pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:08.0/0000:03:00.0",
		"class/infiniband/mlx5_1": "NUMA node 1, pci0000:80/0000:80:01.0/0000:81:00.0",
		"class/net/virtio":        "no NUMA node, pci0001:00/0001:00:03.0",
		"class/net/eth1.7":        "NUMA node 1, pci0000:80/0000:80:01.0/0000:81:00.0",
		"class/net/bond-local":    "NUMA node 0, not on PCI",
		"class/net/bond-across":   "no NUMA node, not on PCI",
		"class/net/lo":            "no NUMA node, not on PCI",
		"class/net/absent":        "no NUMA node, not on PCI",
	} {
		assert.Equal(t, want, topo.Locate(topotest.TwoSockets, link).String(), link)
	}
}

func TestDistancesFromMemory(t *testing.T) {
	devices := topo.Describe(topotest.TwoSockets, nil, nil).Devices([]string{"net/eth0", "net/eth2", "net/eth3", "net/eth1", "net/lo"})
	gpu := topo.Locate(topotest.TwoSockets, "bus/pci/devices/0000:04:00.0")
	assert.Equal(t, "0000:04:00.0", gpu.Device())
	assert.Equal(t, "[near, same root, same node, other node]", devices.From(gpu).String())
	assert.Equal(t, "[near, near, near, other node]", devices.From(topo.Place{Node: 0}).String())
	assert.Equal(t, "[other node, other node, other node]", devices.From(topo.Place{Node: 1}).String())
	assert.Zero(t, devices.From(topo.Place{Node: topo.NoNode}))
}

func TestWhereHostMemoryIs(t *testing.T) {
	const untouched = -2
	for _, c := range []struct {
		name  string
		cpus  []int
		pages [3]int32
		want  string
	}{
		{"all on one node", []int{0}, [3]int32{1, 1, 1}, "node1"},
		{"interleaved", []int{0}, [3]int32{0, 1, 0}, ""},
		{"new, in a bound process", []int{2, 3}, [3]int32{untouched, untouched, untouched}, "node1"},
		{"new, in a process on both nodes", []int{1, 2}, [3]int32{untouched, untouched, untouched}, ""},
		{"partly touched", []int{1, 2}, [3]int32{untouched, 1, untouched}, "node1"},
		{"partly touched from another node", []int{0}, [3]int32{1, untouched, untouched}, ""},
	} {
		m := topo.Describe(topotest.TwoSockets, c.cpus, func([]byte) [3]int32 { return c.pages })
		assert.Equal(t, c.want, m.Memory(make([]byte, 1)).Device(), c.name)
	}
}

func TestTheKernelIsAskedOnlyIfItsAnswerMatters(t *testing.T) {
	asked := 0
	m := topo.Describe(topotest.TwoSockets, nil, func([]byte) [3]int32 { asked++; return [3]int32{1, 1, 1} })
	assert.Zero(t, m.Devices([]string{"net/eth0", "net/eth2"}).FromBuffer(make([]byte, 1)))
	assert.Zero(t, asked)
	assert.Equal(t, btl.OtherNode, m.Devices([]string{"net/eth0", "net/eth1"}).FromBuffer(make([]byte, 1)).To(0))
}
