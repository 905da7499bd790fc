// Package netns makes hosts out of Linux namespaces, for tests and benchmarks.
//
// Each host has its own name, network stack, home directory, /dev/shm and System V
// IPC, and sees the machine's other files. A bridge joins the hosts to each other and
// to nothing else. The namespaces have no names: they last as long as their holder
// processes, which end with the caller, so even a killed test leaves none behind.
package netns

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Interface is each host's one interface besides loopback.
const Interface = "eth0"

// namespaces is the flags of unshare and nsenter for what a host has to itself.
// Without --ipc, UCX would reach other hosts through System V shared memory.
const namespaces = "--net --uts --mount --ipc"

// Subnet holds the hosts' addresses.
var Subnet = netip.MustParsePrefix("10.77.0.0/24")

// A Cluster is a set of hosts that can reach each other by name.
type Cluster struct {
	Hosts []*Host
	// Rsh is the path of a stand-in for ssh: Rsh [-OPTION]... [USER@]HOST COMMAND...
	// Like ssh it hands COMMAND to a shell in the host's home directory, with
	// little in the environment, and exits with 255 for an unknown host.
	// It works from outside the cluster and from any host.
	Rsh string

	dir string
	hub *Host // holds the bridge
}

// A Host is one set of namespaces.
type Host struct {
	Name string
	Addr netip.Addr
	Home string

	holder      *exec.Cmd
	holderInput io.Closer // the holder's input
}

// New makes a cluster, which needs root, util-linux and iproute2.
func New(names ...string) (_ *Cluster, err error) {
	c := new(Cluster)
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	c.dir, err = os.MkdirTemp("", "netns-")
	if err != nil {
		return nil, err
	}
	addr, hostsFile := Subnet.Addr(), "127.0.0.1 localhost\n::1 localhost\n"
	for _, name := range names {
		addr = addr.Next()
		c.Hosts = append(c.Hosts, &Host{Name: name, Addr: addr, Home: filepath.Join(c.dir, "home", name)})
		hostsFile += fmt.Sprintln(addr, name)
	}
	if err := os.WriteFile(filepath.Join(c.dir, "hosts"), []byte(hostsFile), 0o644); err != nil {
		return nil, err
	}
	c.hub = &Host{Name: "hub"}
	if err := c.hub.hold(`ip link add br0 type bridge; ip link set br0 up`); err != nil {
		return nil, err
	}
	for i := range c.Hosts {
		if err := c.add(i); err != nil {
			return nil, err
		}
	}
	c.Rsh = filepath.Join(c.dir, "rsh")
	return c, writeScript(c.Rsh, c.rshScript())
}

// hostSetup's arguments are the name, the address, the hosts file, the bridge's port and the hub's process.
// A fresh /sys shows the host's own interfaces, which UCX and Open MPI look for there.
const hostSetup = `
echo "$1" >/proc/sys/kernel/hostname
mount --bind "$3" /etc/hosts
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /dev/shm
ip link add ` + Interface + ` type veth peer name "$4" netns "$5"
nsenter -t "$5" -n ip link set "$4" master br0 up
ip addr add "$2" dev ` + Interface + `
ip link set lo up
ip link set ` + Interface + ` up`

func (c *Cluster) add(i int) error {
	h := c.Hosts[i]
	if err := os.MkdirAll(h.Home, 0o700); err != nil {
		return err
	}
	return h.hold(hostSetup, h.Name, netip.PrefixFrom(h.Addr, Subnet.Bits()).String(),
		filepath.Join(c.dir, "hosts"), port(i), c.hub.pid())
}

func port(i int) string { return "port" + strconv.Itoa(i) }

// hold runs a script in new namespaces, and leaves a process in them.
func (h *Host) hold(script string, args ...string) (err error) {
	script = "set -e\n" + script + "\necho ready\nexec cat"
	cmd := exec.Command("unshare", slices.Concat(strings.Fields(namespaces), []string{"sh", "-c", script, "sh"}, args)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	h.holderInput, err = cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		err = cmd.Wait()
		return fmt.Errorf("set up the namespaces of %s: %w: %s", h.Name, err, bytes.TrimSpace(stderr.Bytes()))
	}
	h.holder = cmd
	return nil
}

func (h *Host) pid() string { return strconv.Itoa(h.holder.Process.Pid) }

// Enter returns the words that run the command after them on the host, in the
// caller's working directory and environment.
func (h *Host) Enter() []string {
	// Entering resets the directory, and nsenter's --wd would keep one of the old mount namespace.
	const script = `exec nsenter -t "$0" ` + namespaces + ` env -C "$PWD" "$@"`
	return []string{"sh", "-c", script, h.pid()}
}

// Command returns a command that runs on the host.
func (h *Host) Command(name string, args ...string) *exec.Cmd {
	words := slices.Concat(h.Enter(), []string{name}, args)
	return exec.Command(words[0], words[1:]...)
}

// Run runs a command on the host. Its error includes the command's output.
func (h *Host) Run(name string, args ...string) error {
	if out, err := h.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s on %s: %w: %s", name, h.Name, err, bytes.TrimSpace(out))
	}
	return nil
}

// Hide makes a directory look empty on the host, as if it were not shared with it.
func (h *Host) Hide(dir string) error { return h.Run("mount", "-t", "tmpfs", "tmpfs", dir) }

// Cut silently drops all traffic to and from a host. It does not affect Rsh.
func (c *Cluster) Cut(h *Host) error {
	return c.hub.Run("ip", "link", "set", port(slices.Index(c.Hosts, h)), "nomaster")
}

// Mend ends a cut.
func (c *Cluster) Mend(h *Host) error {
	return c.hub.Run("ip", "link", "set", port(slices.Index(c.Hosts, h)), "master", "br0")
}

// Close ends the holders. The caller ends the processes that it started on the hosts.
func (c *Cluster) Close() {
	for _, h := range append(slices.Clip(c.Hosts), c.hub) {
		if h != nil && h.holder != nil {
			h.holderInput.Close()
			_ = h.holder.Wait()
		}
	}
	os.RemoveAll(c.dir)
}

func (c *Cluster) rshScript() string {
	var cases strings.Builder
	for _, h := range c.Hosts {
		fmt.Fprintf(&cases, "%s | %s) pid=%s home=%s ;;\n", quote(h.Name), h.Addr, h.pid(), quote(h.Home))
	}
	return rshPrologue + `case $host in
` + cases.String() + `*) echo "rsh: Could not resolve hostname $host" >&2; exit 255 ;;
esac
exec nsenter -t "$pid" ` + namespaces + " " + rshLogin
}
