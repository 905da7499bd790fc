package tcp

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

var (
	loopback4 = netip.MustParseAddr("127.0.0.1")
	loopback6 = netip.IPv6Loopback()
)

// listen opens the module's listeners and returns them with the address that leads to them.
func listen(values settings.Values, multiHost bool, n network) ([]net.Listener, address, error) {
	a := address{locality: sock.OwnLocality()}
	ports, err := parsePorts(values)
	if err != nil {
		return nil, a, err
	}
	if !multiHost {
		l, bound, err := ports.listenOnEither(loopback4, loopback6)
		a.local = bound
		return []net.Listener{l}, a, err
	}
	if values[settings.TCPInterfaces] != "" {
		return listenOnEach(n, ports, a)
	}
	// The IPv6 wildcard takes IPv4 as well.
	l, bound, err := ports.listenOnEither(netip.IPv6Unspecified(), netip.IPv4Unspecified())
	a.local = netip.AddrPortFrom(loopback(), bound.Port())
	for i, ip := range n.ips {
		a.remote = append(a.remote, target{netip.AddrPortFrom(ip, bound.Port()), n.ends[i]})
	}
	return []net.Listener{l}, a, err
}

// loopback returns a loopback address that this host has.
func loopback() netip.Addr {
	addrs, err := net.InterfaceAddrs()
	if err != nil || slices.ContainsFunc(addrs, func(a net.Addr) bool { return strings.HasPrefix(a.String(), "127.0.0.1/") }) {
		return loopback4
	}
	return loopback6
}

// listenOnEach keeps the job off the interfaces that the user did not pick.
func listenOnEach(n network, ports portRange, a address) ([]net.Listener, address, error) {
	var listeners []net.Listener
	for i, ip := range n.ips {
		l, bound, err := ports.listen(ip)
		if err != nil {
			for _, l := range listeners {
				l.Close()
			}
			return nil, a, err
		}
		listeners, a.remote = append(listeners, l), append(a.remote, target{bound, n.ends[i]})
	}
	a.local = a.remote[0].AddrPort
	return listeners, a, nil
}

// chooseNetwork returns the addresses at which other hosts may find this one.
func chooseNetwork(values settings.Values) (chosen network, _ error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return chosen, err
	}
	list, exclude := strings.CutPrefix(values[settings.TCPInterfaces], "^")
	patterns := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	picked := len(patterns) > 0 && !exclude
	var seen []string
	for _, iface := range interfaces {
		for _, ip := range usableAddresses(iface) {
			seen = append(seen, iface.Name+" "+ip.String())
			named := slices.ContainsFunc(patterns, func(p string) bool { return matches(p, iface.Name, ip) })
			if named == picked && (picked || !ip.IsLoopback()) && len(chosen.ips) < maxAddresses {
				chosen.add(sysNet, iface.Name, ip)
			}
		}
	}
	if len(chosen.ips) == 0 && values[settings.TCPInterfaces] != "" {
		return chosen, values.Invalid(settings.TCPInterfaces, "names or CIDR ranges that leave one of: "+strings.Join(seen, ", "))
	}
	return chosen, nil
}

func matches(pattern, name string, ip netip.Addr) bool {
	prefix, err := netip.ParsePrefix(pattern)
	return pattern == name || pattern == ip.String() || (err == nil && prefix.Contains(ip))
}

// usableAddresses leaves out IPv6 link-local addresses, whose zone means nothing to another host.
func usableAddresses(iface net.Interface) []netip.Addr {
	addrs, err := iface.Addrs()
	if err != nil || iface.Flags&net.FlagUp == 0 {
		return nil
	}
	var ips []netip.Addr
	for _, addr := range addrs {
		if p, err := netip.ParsePrefix(addr.String()); err == nil && (p.Addr().Is4() || !p.Addr().IsLinkLocalUnicast()) {
			ips = append(ips, p.Addr())
		}
	}
	return ips
}

// A portRange is inclusive. Its zero value leaves the choice to the kernel.
type portRange struct{ first, last int }

func parsePorts(values settings.Values) (portRange, error) {
	first, last, err := values.Ports()
	return portRange{first, last}, err
}

// listenOnEither uses the second address if the host lacks the first one's family.
func (r portRange) listenOnEither(first, second netip.Addr) (net.Listener, netip.AddrPort, error) {
	l, bound, err := r.listen(first)
	if errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT) {
		return r.listen(second)
	}
	return l, bound, err
}

// listen takes a free port on ip.
func (r portRange) listen(ip netip.Addr) (net.Listener, netip.AddrPort, error) {
	count := r.last - r.first + 1
	// Ranks that start together would otherwise all collide on the same ports.
	start := rand.IntN(count)
	for i := 0; ; i++ {
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip.AsSlice(), Port: r.first + (start+i)%count})
		switch {
		case err == nil:
			return l, netip.AddrPortFrom(ip, uint16(l.Addr().(*net.TCPAddr).Port)), nil
		case !errors.Is(err, syscall.EADDRINUSE) || r.first == 0:
			return nil, netip.AddrPort{}, err
		case i == 2*count-1: // two rounds, because two processes that try a free port at once may both be refused
			return nil, netip.AddrPort{}, &sock.PortsTakenError{Setting: settings.TCPPorts, First: r.first, Last: r.last}
		}
	}
}
