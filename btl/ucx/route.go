//go:build ucx && cgo && linux

package ucx

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/internal/bml/optional"
)

// UCX tells which lane has which role only in what it prints for people. If it ever prints something else, no lane is
// found, and all operations are left to amrdma.
var (
	resourceLine = regexp.MustCompile(`(?m)^#\s+resource \d+\s*:.* (\w+)/(\S+)$`)
	laneLine     = regexp.MustCompile(`(?m)^#\s+lane\[(\d+)\]:\s+\d+:(\w+)/(\S+)\.\d+ .*$`)
)

// A resource is one of UCX's transports on one device, such as rc_mlx5 on mlx5_0:1.
type resource struct{ transport, device string }

func (r resource) String() string { return r.transport + "/" + r.device }

// rdma reports whether the device itself reads and writes a peer's memory.
func (r resource) rdma() bool {
	return strings.HasPrefix(r.transport, "rc_") || strings.HasPrefix(r.transport, "dc_")
}

// forGPU reports whether the transport moves only a GPU's memory.
func (r resource) forGPU() bool {
	vendor, _, _ := strings.Cut(r.transport, "_")
	return slices.Contains([]string{"cuda", "gdr", "rocm", "ze"}, vendor)
}

// card returns the name of an RDMA device without the port, or "" for any other device.
func (r resource) card() string {
	if name, _, hasPort := strings.Cut(r.device, ":"); hasPort && r.transport != "tcp" {
		return name
	}
	return ""
}

// sysfsName returns the device's name under /sys/class, or "".
func (r resource) sysfsName() string {
	switch {
	case r.transport == "tcp":
		return "net/" + r.device
	case r.card() != "":
		return "infiniband/" + r.card()
	}
	return ""
}

// bandwidth returns the rate of an RDMA device's port in bytes a second, or 0.
func (r resource) bandwidth() float64 {
	if r.card() == "" {
		return 0
	}
	text, _ := os.ReadFile(filepath.Join(rdmaDevices, strings.Replace(r.device, ":", "/ports/", 1), "rate"))
	number, _, _ := strings.Cut(string(text), " Gb/sec")
	gigabits, _ := strconv.ParseFloat(number, 64)
	return gigabits * 1e9 / 8
}

func parseResources(printed string) (all []resource) {
	for _, match := range resourceLine.FindAllStringSubmatch(printed, -1) {
		all = append(all, resource{match[1], match[2]})
	}
	return all
}

// distinct returns the different names that name gives to the resources, apart from "".
func distinct(all []resource, name func(resource) string) (names []string) {
	for _, r := range all {
		if n := name(r); n != "" && !slices.Contains(names, n) {
			names = append(names, n)
		}
	}
	return names
}

// Devices implements optional.DeviceLister.
func (m *module) Devices() []string { return distinct(m.resources, resource.sysfsName) }

// abilities says which operations are native.
type abilities struct{ put, get, atomics bool }

func (a abilities) and(b abilities) abilities {
	return abilities{a.put && b.put, a.get && b.get, a.atomics && b.atomics}
}

// A route is the lanes that UCX has chosen for an endpoint, and what their devices do for it.
type route struct {
	resources []resource
	abilities
	lanes []optional.Lane
}

// parseRoute leaves out the lanes that only connect and keep alive.
func parseRoute(printed string, newProtocols bool) (r route) {
	printed, _, _ = strings.Cut(printed, "+--") // long tables follow
	mixed := false
	for _, match := range laneLine.FindAllStringSubmatch(printed, -1) {
		line, lane := match[0], resource{match[2], match[3]}
		rma := strings.Contains(printed, " put["+match[1]+"]:")
		if newProtocols {
			rma = strings.Contains(line, " rma_bw#")
		}
		amo := strings.Contains(line, " amo#")
		if lane.rdma() {
			r.abilities = abilities{r.put || rma, r.get || rma, r.atomics || amo}
		} else if rma && newProtocols && !lane.forGPU() {
			mixed = true
		}
		if (rma || strings.Contains(line, " am")) && !slices.Contains(r.resources, lane) {
			r.resources = append(r.resources, lane)
		}
	}
	if mixed { // UCX may spread one put over all those lanes
		r.abilities = abilities{}
	}
	return r
}

// findRoute returns the connection's route, which it shares with others like it.
func (c *conn) findRoute() *route {
	if c.route != nil {
		return c.route
	}
	if c.ep == 0 {
		return new(route)
	}
	m := c.m
	r := parseRoute(m.worker.print(c.ep), m.newProtocols)
	i := slices.IndexFunc(m.routes, func(known *route) bool {
		return known.abilities == r.abilities && slices.Equal(known.resources, r.resources)
	})
	if i < 0 {
		for _, lane := range r.resources {
			r.lanes = append(r.lanes, optional.Lane{
				Name: lane.String(), Local: slices.Index(m.Devices(), lane.sysfsName()), Remote: optional.NoDevice,
				Bandwidth: lane.bandwidth(),
			})
		}
		i, m.routes = len(m.routes), append(m.routes, &r)
	}
	c.route = m.routes[i]
	return c.route
}

// Lanes implements optional.LaneLister. UCX chooses among them itself.
func (c *conn) Lanes() ([]optional.Lane, uint64) { return c.findRoute().lanes, 0 }

// native returns what is native to the peer.
func (c *conn) native() abilities {
	if m := c.m; m.softwareRMA || !m.atBest.put {
		return m.atBest
	}
	return c.m.atBest.and(c.findRoute().abilities)
}
