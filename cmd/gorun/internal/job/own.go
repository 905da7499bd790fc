package job

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/allocation"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
)

const (
	localhost = "localhost"
	// A name server gets at most maxLookups questions at a time, for lookupTime in all. A name that it has not
	// answered for by then is left to ssh.
	maxLookups, lookupTime = 32, time.Second
)

// A whereabouts says what a listed host is to this machine.
type whereabouts uint8

const (
	elsewhere whereabouts = iota
	// here is this machine, which is one host under all its names.
	here
	// onLoopback is a host of its own on this machine, so that one machine can stand in for several.
	onLoopback
)

// A resolver is net.Resolver.LookupNetIP.
type resolver func(ctx context.Context, network, name string) ([]netip.Addr, error)

// An identity is how this machine recognizes itself in a list of hosts.
type identity struct {
	hostname string
	// addresses are those of its interfaces.
	addresses []netip.Addr
	slurm     *allocation.SlurmJob
	// customShell says that a command other than ssh reaches hosts. It may have names of its own, as for containers,
	// and a loopback address is then taken for a tunnel.
	customShell bool
	// files consults only /etc/hosts. dns is nil if nobody may be asked.
	files, dns resolver
}

func (l *layout) identity() *identity {
	offline := &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }}
	id := &identity{slurm: l.slurm, customShell: l.rsh != nil, files: offline.LookupNetIP}
	if !l.dryRun && !l.info {
		id.dns = net.DefaultResolver.LookupNetIP
	}
	// Where either of these fails, ssh still works.
	id.hostname, _ = os.Hostname()
	networks, _ := net.InterfaceAddrs()
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			id.addresses = append(id.addresses, prefix.Addr().Unmap())
		}
	}
	return id
}

// locate returns the whereabouts of each host.
func (id *identity) locate(hosts []hostfile.Host) []whereabouts {
	found := make([]whereabouts, len(hosts))
	var likely, others []int
	for i, h := range hosts {
		var known bool
		switch found[i], known = id.withoutDNS(h); {
		case known || id.dns == nil:
		case id.sharesShortName(h.Name):
			likely = append(likely, i)
		case !id.customShell:
			others = append(others, i)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTime)
	defer cancel()
	var lookups errgroup.Group
	lookups.SetLimit(maxLookups)
	for _, i := range append(likely, others...) {
		if ctx.Err() != nil {
			break
		}
		lookups.Go(func() error {
			addresses, _ := id.dns(ctx, "ip", hosts[i].Name)
			// Some name servers answer with a loopback address for names that they block or do not know.
			if id.ofName(hosts[i].Name, addresses) == here {
				found[i] = here
			}
			return nil
		})
	}
	_ = lookups.Wait()
	return found
}

func (id *identity) withoutDNS(h hostfile.Host) (where whereabouts, known bool) {
	_, isNode := id.slurm.Node(h.Name)
	addr, notAddress := netip.ParseAddr(h.Name)
	switch {
	case h.User != "" || h.Port != 0:
		return elsewhere, true
	case isNode && id.slurm.Self != "":
		// A NodeName need not be a host name, and several nodes may share a machine.
		return hereIf(strings.EqualFold(h.Name, id.slurm.Self)), true
	case notAddress == nil:
		return id.ofAddresses([]netip.Addr{addr}), true
	case h.Key() == localhost || strings.EqualFold(h.Name, id.hostname) || strings.EqualFold(h.Name, hostfile.ShortName(id.hostname)):
		return here, true
	case isNode:
		return elsewhere, true
	}
	addresses, err := id.files(context.Background(), "ip", h.Name)
	return id.ofName(h.Name, addresses), err == nil
}

func hereIf(is bool) whereabouts {
	if is {
		return here
	}
	return elsewhere
}

func (id *identity) sharesShortName(name string) bool {
	return strings.EqualFold(hostfile.ShortName(name), hostfile.ShortName(id.hostname))
}

// ofName allows for Debian, which gives a machine's full name a loopback address.
func (id *identity) ofName(name string, addresses []netip.Addr) whereabouts {
	if id.sharesShortName(name) {
		return hereIf(id.ownsAll(addresses))
	}
	return id.ofAddresses(addresses)
}

func (id *identity) ofAddresses(addresses []netip.Addr) whereabouts {
	switch {
	case !id.ownsAll(addresses):
		return elsewhere
	case slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !a.IsLoopback() }):
		return here
	case id.customShell:
		return elsewhere
	}
	return onLoopback
}

// ownsAll is false for a name that several machines share.
func (id *identity) ownsAll(addresses []netip.Addr) bool {
	return len(addresses) > 0 && !slices.ContainsFunc(addresses, func(a netip.Addr) bool {
		return !a.IsLoopback() && !slices.Contains(id.addresses, a.Unmap().WithZone(""))
	})
}
