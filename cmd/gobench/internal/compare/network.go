package compare

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

const (
	originHost, targetHost, workerHost = "origin", "target", "worker"
)

// A network is the hosts of the tcp, 2+2 and mixed settings. In the first two, each has a core of its own.
type network struct {
	*netns.Cluster
	// rsh is like Cluster.Rsh, and confines the command to its host's core.
	rsh string
	// cpus holds a CPU for each host. On a machine of two cores the worker shares the target's.
	cpus [3]string
}

// place returns the network that a row runs in, if any, and the words that put its launcher in place.
func (s *session) place(r row) (net *network, enter []string, err error) {
	if r.kind == crowdJob {
		cpus, err := pickCPUs()
		return nil, []string{"taskset", "-c", cpus[0] + "," + cpus[1]}, err
	}
	if !r.setting.confined() && r.setting != mixed {
		return nil, nil, nil
	}
	// All placements cross the same bridge, so that they compare.
	hosts := 2
	if r.group == workersGroup || r.group == residentGroup {
		hosts = 3
	}
	made, ok := s.networks[hosts]
	if !ok {
		made.value, made.err = newNetwork(hosts, s.dir)
		s.networks[hosts] = made
	}
	if made.err != nil {
		return nil, nil, made.err
	}
	if r.setting == mixed {
		return made.value, made.value.Hosts[0].Enter(), nil
	}
	return made.value, made.value.enter(0), nil
}

// pickCPUs returns a CPU from each of the first three cores, or of two with the second repeated.
func pickCPUs() (cpus [3]string, err error) {
	cores, err := proc.Cores()
	if err != nil || len(cores) < 2 {
		return cpus, unavailableError{errors.New("the tcp, mixed, shm8 and 2+2 settings need Linux and two cores")}
	}
	for i := range cpus {
		cpus[i] = strconv.Itoa(cores[min(i, len(cores)-1)][0])
	}
	return cpus, nil
}

// The link beside the script leads to the plain stand-in for ssh.
const confiningRsh = `#!/bin/sh
for word; do
	case $word in
	-*) ;;
	%s) exec taskset -c %s "$0-plain" "$@" ;;
	*) exec taskset -c %s "$0-plain" "$@" ;;
	esac
done
`

func newNetwork(hosts int, dir string) (n *network, err error) {
	if os.Geteuid() != 0 {
		return nil, unavailableError{errors.New("the tcp, mixed and 2+2 settings need root, to make network namespaces")}
	}
	n = &network{rsh: filepath.Join(dir, "rsh"+strconv.Itoa(hosts))}
	n.cpus, err = pickCPUs()
	if err != nil {
		return nil, err
	}
	if hosts == 2 {
		n.Cluster, err = netns.NewPair(originHost, targetHost)
	} else {
		n.Cluster, err = netns.New(originHost, targetHost, workerHost)
	}
	if err != nil {
		return nil, unavailableError{fmt.Errorf("the tcp, mixed and 2+2 settings need network namespaces: %w", err)}
	}
	script := fmt.Appendf(nil, confiningRsh, originHost, n.cpus[0], n.cpus[1])
	if err := errors.Join(os.Symlink(n.Rsh, n.rsh+"-plain"), os.WriteFile(n.rsh, script, 0o700)); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// remote returns the stand-in for ssh and the list of hosts that a launcher needs in a setting.
func (n *network) remote(s setting) (rsh, hosts string) {
	switch s {
	case mixed:
		return n.Rsh, originHost + ":2," + targetHost + ":1"
	case twoByTwo:
		return n.rsh, originHost + ":2," + targetHost + ":2"
	}
	return n.rsh, originHost + "," + targetHost
}

// enter returns the words that run a command on a host and its core.
func (n *network) enter(host int) []string {
	return slices.Concat(n.Hosts[host].Enter(), []string{"taskset", "-c", n.cpus[host]})
}
