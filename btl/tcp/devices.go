package tcp

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// sysNet is where Linux describes the interfaces.
const sysNet = "/sys/class/net"

// A network is the part of this host's interfaces that a module may use.
type network struct {
	// devices names the devices, which ends refer to by their places.
	devices []string
	ips     []netip.Addr
	// ends has the device of each of the ips.
	ends []end
}

// add adds an address of an interface that is described under dir.
func (n *network) add(dir, iface string, ip netip.Addr) {
	name := underlying(dir, iface)
	if !slices.Contains(n.devices, name) {
		n.devices = append(n.devices, name)
	}
	text, _ := os.ReadFile(filepath.Join(dir, name, "speed"))
	speed, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 32) // a virtual device says -1, or nothing
	n.ips = append(n.ips, ip)
	n.ends = append(n.ends, end{uint8(slices.Index(n.devices, name)), uint32(max(speed, 0))})
}

// underlying returns the one device that carries an interface such as a VLAN, or else the interface itself.
func underlying(dir, iface string) string {
	for {
		lower, _ := filepath.Glob(filepath.Join(dir, iface, "lower_*"))
		if len(lower) != 1 {
			return iface
		}
		iface = strings.TrimPrefix(filepath.Base(lower[0]), "lower_")
	}
}

// endOf returns this host's end of a connection. A caller may have used the address of one device,
// while the answers leave by another.
func (n *network) endOf(conn net.Conn) end {
	if len(n.devices) > 1 {
		return n.endTowards(conn.RemoteAddr().(*net.TCPAddr).AddrPort())
	}
	return n.endAt(conn)
}

// endAt returns the end that has a socket's own address. One that stays within the host has no device.
func (n *network) endAt(conn net.Conn) end {
	local := ipOf(conn.LocalAddr())
	if i := slices.Index(n.ips, local); i >= 0 && local != ipOf(conn.RemoteAddr()) {
		return n.ends[i]
	}
	return end{device: noDevice}
}

func ipOf(a net.Addr) netip.Addr {
	return a.(interface{ AddrPort() netip.AddrPort }).AddrPort().Addr().Unmap()
}

// endTowards returns the end that a connection to an address would have. It sends nothing.
func (n *network) endTowards(to netip.AddrPort) end {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return end{device: noDevice}
	}
	defer conn.Close()
	return n.endAt(conn)
}

// A path is the two ends of a lane.
type path struct{ local, remote end }

// speed is the nominal one in Mbit/s, or 0 if that is unknown.
func (p path) speed() uint32 { return min(p.local.speed, p.remote.speed) }

// apart reports whether two paths are known to share no device.
func (p path) apart(q path) bool {
	differ := func(a, b end) bool { return a.device != b.device && a.device != noDevice && b.device != noDevice }
	return differ(p.local, q.local) && differ(p.remote, q.remote)
}

// complements reports whether a lane on p would be worth having beside one on q, by their nominal speeds.
func (p path) complements(q path) bool {
	return p.apart(q) && !outclassed(float64(p.speed()), float64(q.speed()))
}

// prospects reports whether some pair of devices might give a lane beside first, and whether one might be faster.
// It does not know the routes.
func (n *network) prospects(first path, targets []target) (some, faster bool) {
	for _, t := range targets {
		if slices.Contains(n.ips, t.Addr()) {
			continue // such as that of docker0, which every host has
		}
		for _, local := range n.ends {
			if p := (path{local, t.end}); p.complements(first) {
				some = true
				faster = faster || first.speed() > 0 && p.speed()/2 >= first.speed()
			}
		}
	}
	return some, faster
}
