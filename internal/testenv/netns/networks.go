package netns

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A Network joins all hosts of a cluster, by one interface of each.
type Network struct {
	// Interface is that interface's name on every host.
	Interface string

	cluster *Cluster
	bridge  string
}

// Network returns the network that every cluster has.
func (c *Cluster) Network() Network { return Network{Interface, c, "br0"} }

// networkSetup's arguments are the interface, its address, the bridge, the bridge's port and the hub's process.
const networkSetup = `
ip link add "$1" type veth peer name "$4" netns "$5"
nsenter -t "$5" -n ip link set "$4" master "$3" up
ip addr add "$2" dev "$1"
ip link set "$1" up`

// AddNetwork gives each host the interface ethN in the subnet 10.77.N.0/24, for an N from 1.
func (c *Cluster) AddNetwork(number int) (Network, error) {
	n := Network{fmt.Sprint("eth", number), c, fmt.Sprint("br", number)}
	err := c.hub.Run("ip", "link", "add", n.bridge, "up", "type", "bridge")
	for i, h := range c.Hosts {
		if err == nil {
			address := fmt.Sprintf("10.77.%d.%d/24", number, i+1)
			err = h.Run("sh", "-ec", networkSetup, "sh", n.Interface, address, n.bridge, fmt.Sprint(n.bridge, port(i)), c.hub.pid())
		}
	}
	return n, err
}

func (n Network) onEachHost(name string, args ...string) error {
	for _, h := range n.cluster.Hosts {
		if err := h.Run(name, args...); err != nil {
			return err
		}
	}
	return nil
}

// Shape limits what each host sends to so many Mbit/s.
func (n Network) Shape(mbits int) error {
	return n.onEachHost("tc", "qdisc", "replace", "dev", n.Interface, "root", "tbf", "rate", fmt.Sprint(mbits, "mbit"), "burst", "256k", "latency", "5ms")
}

// Claim makes sysfs give the interfaces a speed of so many Mbit/s, where a veth always says 10000.
func (n Network) Claim(mbits int) error {
	file := filepath.Join(n.cluster.dir, n.Interface+"-speed")
	if err := os.WriteFile(file, fmt.Appendln(nil, mbits), 0o644); err != nil {
		return err
	}
	return n.onEachHost("mount", "--bind", file, "/sys/class/net/"+n.Interface+"/speed")
}

// Cut silently drops all of the network's traffic.
func (n Network) Cut() error { return n.cluster.hub.Run("ip", "link", "set", n.bridge, "down") }

// Mend ends a cut, and has the hosts forget that they could not find each other.
func (n Network) Mend() error {
	if err := n.cluster.hub.Run("ip", "link", "set", n.bridge, "up"); err != nil {
		return err
	}
	return n.onEachHost("ip", "neigh", "flush", "dev", n.Interface)
}

// Sent returns the number of bytes that a host has sent on the network.
func (n Network) Sent(h *Host) (int, error) {
	out, err := h.Command("cat", "/sys/class/net/"+n.Interface+"/statistics/tx_bytes").Output()
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(out)))
}
