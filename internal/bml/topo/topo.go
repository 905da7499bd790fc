// Package topo finds where memory and network devices sit in the machine, and how far apart they are.
package topo

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gorun-hpc/mpi/btl"
)

// NoNode is the NUMA node of what is on none, on several, or on one that is unknown.
const NoNode = -1

// A Place is where some memory or a device is.
type Place struct {
	Node int
	// PCI leads from a host bridge to the device, as pci0000:3a, 0000:3a:00.0, 0000:3b:00.0. It is empty for host memory
	// and for a virtual device.
	PCI []string
}

// Device returns sysfs's name for the place, or "" if it is unknown.
func (p Place) Device() string {
	switch {
	case len(p.PCI) > 0:
		return p.PCI[len(p.PCI)-1]
	case p.Node != NoNode:
		return "node" + strconv.Itoa(p.Node)
	}
	return ""
}

func (p Place) String() string {
	node, pci := "no NUMA node", "not on PCI"
	if p.Node != NoNode {
		node = fmt.Sprint("NUMA node ", p.Node)
	}
	if len(p.PCI) > 0 {
		pci = path.Join(p.PCI...)
	}
	return node + ", " + pci
}

// Between returns the distance between two places.
func Between(a, b Place) btl.Distance {
	switch {
	case a.Node != b.Node && a.Node != NoNode && b.Node != NoNode:
		return btl.OtherNode
	case len(a.PCI) < 2 || len(b.PCI) < 2 || slices.Equal(a.PCI[:2], b.PCI[:2]):
		return btl.Near
	case a.PCI[0] == b.PCI[0]:
		return btl.SameRoot
	}
	return btl.SameNode
}

// pciStep is compiled on first use, since a job on one host locates no device.
var pciStep = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(pci[0-9a-f]{4,}:[0-9a-f]{2}|[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$`)
})

// Locate returns the place of what a link in sysfs leads to, such as class/net/eth0 or bus/pci/devices/0000:3b:00.0.
func Locate(sysfs fs.FS, link string) Place {
	target, _ := fs.ReadLink(sysfs, link) // what is not there has no place
	steps := strings.Split(path.Join(path.Dir(link), target), "/")
	p, depth := Place{Node: NoNode}, 0
	for i, step := range steps {
		if pciStep().MatchString(step) && target != "" {
			p.PCI, depth = append(p.PCI, step), i+1
		}
	}
	if depth == 0 {
		return beneath(sysfs, link)
	}
	text, _ := fs.ReadFile(sysfs, path.Join(path.Join(steps[:depth]...), "numa_node"))
	if node, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		p.Node = node // the kernel writes -1 too
	}
	return p
}

// beneath returns what the devices under a virtual interface, such as a VLAN or a bond, have in common.
func beneath(sysfs fs.FS, link string) Place {
	p := Place{Node: NoNode}
	lower, _ := fs.Glob(sysfs, link+"/lower_*")
	for i, name := range lower {
		under := Locate(sysfs, path.Join(path.Dir(link), strings.TrimPrefix(path.Base(name), "lower_")))
		switch {
		case i == 0:
			p = under
		case under.Node == p.Node:
			p.PCI = nil
		default:
			return Place{Node: NoNode}
		}
	}
	return p
}
