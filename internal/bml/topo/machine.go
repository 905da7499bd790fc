package topo

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// A Machine is a host as one process sees it.
type Machine struct {
	sysfs fs.FS
	// nodesOf returns the NUMA nodes of some of a buffer's pages, negative where a page is on none.
	nodesOf func([]byte) [3]int32
	// nodes counts the NUMA nodes. home is the one that has all the process's CPUs, and so gets its new pages.
	nodes, home int
}

// This returns the machine that the process runs on. Tests replace it with one that they describe.
var This = sync.OnceValue(func() *Machine { return Describe(os.DirFS("/sys"), proc.AllowedCPUs(), shm.NodesOf) })

// Describe returns the machine with the given sysfs, for a process that runs on cpus.
func Describe(sysfs fs.FS, cpus []int, nodesOf func([]byte) [3]int32) *Machine {
	m := &Machine{sysfs: sysfs, nodesOf: nodesOf, home: NoNode}
	nodes, _ := fs.Glob(sysfs, "devices/system/node/node[0-9]*") // fails only for a bad pattern
	m.nodes = len(nodes)
	for _, node := range nodes {
		elsewhere := func(cpu int) bool {
			_, err := fs.Lstat(sysfs, node+"/cpu"+strconv.Itoa(cpu))
			return err != nil
		}
		if len(nodes) == 1 || len(cpus) > 0 && !slices.ContainsFunc(cpus, elsewhere) {
			m.home, _ = strconv.Atoi(strings.TrimPrefix(path.Base(node), "node"))
		}
	}
	return m
}

// Memory returns the place of host memory, judged by three of its pages.
func (m *Machine) Memory(b []byte) Place {
	if m.nodes < 2 || len(b) == 0 {
		return Place{Node: m.home}
	}
	p := Place{Node: NoNode}
	for _, page := range m.nodesOf(b) {
		node := int(page)
		if node < 0 {
			node = m.home
		}
		switch {
		case p.Node == NoNode:
			p.Node = node
		case node != NoNode && node != p.Node:
			return Place{Node: NoNode}
		}
	}
	return p
}

// Devices holds the places of a transport's devices. Its zero value has none.
type Devices struct {
	machine *Machine
	Places  []Place
	// apart says that some host memory is nearer to one device than to another.
	apart bool
}

// Devices locates devices by their names under /sys/class.
func (m *Machine) Devices(names []string) Devices {
	d := Devices{machine: m}
	for _, name := range names {
		p := Locate(m.sysfs, path.Join("class", name))
		d.Places = append(d.Places, p)
		d.apart = d.apart || p.Node != d.Places[0].Node
	}
	return d
}

// From returns the distances from a place to the devices.
func (d Devices) From(p Place) (all btl.Distances) {
	for i, device := range d.Places {
		all = all.With(i, Between(p, device))
	}
	return all
}

// FromBuffer returns the distances from host memory to the devices. It costs a system call, so it returns zero if the
// answer could favour none of them.
func (d Devices) FromBuffer(b []byte) btl.Distances {
	if !d.apart {
		return 0
	}
	return d.From(d.machine.Memory(b))
}
