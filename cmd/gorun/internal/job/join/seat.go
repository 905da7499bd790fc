package join

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/settings"
)

const (
	// defaultPort is for a coordinator that is given without one.
	defaultPort = 29600
	// storeOffset moves the coordinator away from the port of torchrun's store. It is not 1, because jobs that share
	// a host tend to count up their ports.
	storeOffset = 100
)

// Flags holds the values of the flags for joining. Those that are not given are empty.
type Flags struct{ Nodes, Node, Coordinator, SecretFile string }

// A Seat is one gorun's place in a job that forms by joining.
type Seat struct {
	Channel
	// Reason is the flag or variable that has made this gorun join.
	Reason string
	// Node is its node's rank among Nodes.
	Node, Nodes int
	// torchrun starts a gorun for each of a node's Workers. The first runs the node's ranks, and the others only
	// await the job's end.
	Worker, Workers int
	// Slots is the number of ranks that the launcher wants on the node, or 0.
	Slots int
	// Coordinator is the HOST:PORT of node 0.
	Coordinator string
	// Name is the host's name.
	Name string
	// Command is the part of the command line that must be the same on all nodes.
	Command []string
	// Limit is how long to wait for the other nodes, or 0 for ever.
	Limit time.Duration

	secretFile string
	// podPrefix and a node's rank give that node's name, in an indexed Job.
	podPrefix string
	// incomplete says what is missing to join, though not to describe the job.
	incomplete error
}

// A source is a value, and the flag or variable that has given it.
type source struct{ name, value string }

func (s source) String() string {
	if strings.HasPrefix(s.name, "-") {
		return s.name + " " + s.value
	}
	return s.name + "=" + s.value
}

// An environment reads the launcher's variables, and keeps the first error.
type environment struct {
	getenv func(string) string
	err    error
}

// first returns the flag if it is given, or else the first of the variables that is set.
func (e *environment) first(flag source, variables ...string) source {
	for _, name := range variables {
		if flag.value == "" {
			flag = source{name, e.getenv(name)}
		}
	}
	if flag.value == "" {
		return source{}
	}
	return flag
}

// number returns a source's value, which must be from least to most. Without a value it returns least.
func (e *environment) number(s source, least, most int) int {
	n, err := strconv.Atoi(s.value)
	if err == nil && n >= least && n <= most {
		return n
	}
	if s.value != "" && e.err == nil {
		e.err = fmt.Errorf("%v: want a number from %d to %d", s, least, most)
	}
	return least
}

// FindSeat completes the flags from the variables of torchrun, Kubernetes and Slurm. It returns nil if neither the
// flags nor the variables call for joining.
func FindSeat(f Flags, getenv func(string) string, hostname string) (*Seat, error) {
	e := &environment{getenv: getenv}
	nodes, node := source{"--nnodes", f.Nodes}, source{"--node-rank", f.Node}
	s := &Seat{Workers: 1, Name: hostname, secretFile: cmp.Or(f.SecretFile, getenv(settings.SecretFile))}
	for _, flag := range []source{nodes, node, {"--coordinator", f.Coordinator}} {
		if s.Reason == "" && flag.value != "" {
			s.Reason = flag.String()
		}
	}
	s.Reason = cmp.Or(s.Reason, boot.NodeLauncher(getenv))
	// A secret shows the wish to join, unless the launcher has started no other gorun.
	if f.SecretFile != "" && getenv("WORLD_SIZE") != "1" && getenv("PET_NNODES") != "1" {
		s.Reason = cmp.Or(s.Reason, "--secret-file")
	}
	if s.Reason == "" {
		return nil, nil
	}

	if f.Node == "" && getenv("LOCAL_RANK") != "" && getenv("LOCAL_WORLD_SIZE") != "" {
		s.Workers = e.number(e.first(source{}, "LOCAL_WORLD_SIZE"), 1, hostfile.MaxRanks)
		s.Worker, s.Slots = e.number(e.first(source{}, "LOCAL_RANK"), 0, s.Workers-1), s.Workers
		nodes, node = e.first(nodes, "GROUP_WORLD_SIZE", "WORLD_SIZE"), e.first(node, "GROUP_RANK", "RANK")
	} else {
		nodes = e.first(nodes, "PET_NNODES", "WORLD_SIZE")
		node = e.first(node, "PET_NODE_RANK", "RANK", "JOB_COMPLETION_INDEX")
		if getenv("SLURM_STEP_NUM_TASKS") != "" {
			node = e.first(node, "SLURM_PROCID")
		}
		// Its other values, such as auto, leave the number to the host.
		s.Slots, _ = strconv.Atoi(getenv("PET_NPROC_PER_NODE"))
		if s.Slots = max(s.Slots, 0); nodes.name == "WORLD_SIZE" {
			s.Slots = 1
		}
	}
	if least, most, elastic := strings.Cut(nodes.value, ":"); elastic && least == most {
		nodes.value = most
	} else if elastic {
		return nil, fmt.Errorf("%v: a job's size is fixed, so give one number in --nnodes", nodes)
	} else if nodes.value == "" {
		return nil, fmt.Errorf("%s needs the number of nodes, in --nnodes", s.Reason)
	}
	perNode := func(from source) int {
		if from.name == "WORLD_SIZE" || from.name == "RANK" {
			return s.Workers
		}
		return 1
	}
	s.Nodes = e.number(nodes, perNode(nodes), hostfile.MaxRanks) / perNode(nodes)
	s.Node = e.number(node, 0, s.Nodes*perNode(node)-1) / perNode(node)

	if index := "-" + getenv("JOB_COMPLETION_INDEX"); index != "-" && strings.HasSuffix(hostname, index) {
		s.podPrefix = strings.TrimSuffix(hostname, index) + "-"
	}
	s.Coordinator = e.coordinator(f.Coordinator, s)
	switch {
	case s.Alone():
	case node.value == "" && s.Nodes > 1:
		s.incomplete = fmt.Errorf("%s needs this node's number, from 0, in --node-rank", s.Reason)
	case s.Coordinator == "":
		s.incomplete = fmt.Errorf("%s needs the address of node 0, in --coordinator HOST:PORT", s.Reason)
	}
	return s, e.err
}

// coordinator returns node 0's address, or "".
func (e *environment) coordinator(flag string, s *Seat) string {
	host, port := e.first(source{"--coordinator", flag}, "MASTER_ADDR", "PET_MASTER_ADDR"), defaultPort
	if name, given, err := net.SplitHostPort(flag); err == nil {
		host.value, port = name, e.number(source{"--coordinator's port", cmp.Or(given, "(none)")}, 1, 65535)
	} else if given := e.first(source{}, "MASTER_PORT", "PET_MASTER_PORT"); flag == "" && given.value != "" {
		port = e.number(given, 1, 65535)
		if strings.EqualFold(e.getenv("TORCHELASTIC_USE_AGENT_STORE"), "true") {
			if port += storeOffset; port > 65535 {
				port -= 2 * storeOffset
			}
		}
	}
	if host.name == "" && s.podPrefix == "" {
		return ""
	} else if host.name == "" {
		hosts, _ := os.ReadFile("/etc/hosts") // without it, the name has no domain
		host.value = s.podPrefix + "0" + domainOf(s.Name, string(hosts))
	}
	name := strings.Trim(host.value, "[]")
	if _, err := netip.ParseAddr(name); err != nil && (name == "" || strings.ContainsAny(name, ":/@$()[], \t")) && e.err == nil {
		e.err = fmt.Errorf("%v: want HOST:PORT", source{host.name, cmp.Or(flag, host.value)})
	}
	return net.JoinHostPort(name, strconv.Itoa(port))
}

// domainOf returns what follows a pod's name in its full name, which the kubelet writes in its hosts file if the pod
// has a subdomain.
func domainOf(hostname, hostsFile string) string {
	for word := range strings.FieldsSeq(hostsFile) {
		if domain, ok := strings.CutPrefix(word, hostname+"."); ok {
			return "." + domain
		}
	}
	return ""
}

// Alone reports whether the job has no other gorun, and so needs neither an address nor a secret.
func (s *Seat) Alone() bool { return s.Nodes == 1 && s.Workers == 1 }

// Leads reports whether this gorun is the job's coordinator.
func (s *Seat) Leads() bool { return s.Node == 0 && s.Worker == 0 }

// Complete checks that all is known that joining takes, and reads the secret.
func (s *Seat) Complete() (err error) {
	if !s.Alone() {
		s.Secret, err = readSecret(s.secretFile)
	}
	if err != nil && s.incomplete != nil {
		return fmt.Errorf("%w; %w", s.incomplete, err)
	}
	return cmp.Or(s.incomplete, err)
}
