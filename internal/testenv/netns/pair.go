package netns

import "net/netip"

// NewPair makes a cluster of two hosts that one veth pair joins directly, so
// that a measurement includes no bridge. Cut does not work on it.
func NewPair(first, second string) (*Cluster, error) {
	c, err := New(first, second)
	if err != nil {
		return nil, err
	}
	if err := rewire(c.Hosts[0], c.Hosts[1]); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func rewire(a, b *Host) (err error) {
	ip := func(h *Host, args ...string) {
		if err == nil {
			err = h.Run("ip", args...)
		}
	}
	ip(a, "link", "delete", Interface)
	ip(b, "link", "delete", Interface)
	ip(a, "link", "add", Interface, "type", "veth", "peer", "name", Interface, "netns", b.pid())
	for _, h := range []*Host{a, b} {
		ip(h, "addr", "add", netip.PrefixFrom(h.Addr, Subnet.Bits()).String(), "dev", Interface)
		ip(h, "link", "set", Interface, "up")
	}
	return err
}
