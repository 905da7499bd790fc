package allocation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
)

// pbs covers OpenPBS, PBS Professional and Torque.
func pbs(p Process) (*Allocation, error) {
	env := p.Env
	if env("PBS_NODEFILE") == "" {
		return nil, env.missing("PBS_NODEFILE", "PBS_JOBID")
	}
	return readFile(env, "PBS_NODEFILE", 1)
}

// lsf prefers the rank file, which alone keeps the order of bsub -hostfile.
func lsf(p Process) (*Allocation, error) {
	env := p.Env
	name := env.first("LSB_DJOB_RANKFILE", "LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSB_HOSTS")
	if name == "" {
		return nil, env.missing("LSB_MCPU_HOSTS", "LSB_JOBID")
	}
	var items []string
	switch words := strings.Fields(env(name)); name {
	case "LSB_MCPU_HOSTS":
		if len(words)%2 != 0 {
			return nil, fmt.Errorf("%s: want pairs of a host and a number", name)
		}
		for pair := range slices.Chunk(words, 2) {
			items = append(items, strings.Join(pair, ":"))
		}
	case "LSB_HOSTS":
		items = words
	default:
		return readFile(env, name, 1)
	}
	hosts, err := hostfile.ParseList(strings.Join(items, ","))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return &Allocation{Source: name, Hosts: hosts}, nil
}

func gridEngine(p Process) (*Allocation, error) {
	env := p.Env
	switch {
	case env("PE_HOSTFILE") != "":
		return readFile(env, "PE_HOSTFILE", 1)
	case env("SGE_ROOT") == "" || env("NSLOTS") == "":
		return nil, nil
	case cmp.Or(env("NHOSTS"), env("NSLOTS")) != "1":
		return nil, env.missing("PE_HOSTFILE", "NSLOTS")
	}
	// A job without a parallel environment has no file.
	slots, err := env.count("NSLOTS")
	return &Allocation{Source: "NSLOTS", Hosts: []hostfile.Host{{Name: "localhost", Slots: slots}}}, err
}

// A defaultHostfile is how another launcher is told of hosts through its environment.
type defaultHostfile struct {
	path string
	// slotsVar may give the slots of a bare name. The default is slots, where 0 means one per core.
	slotsVar string
	slots    int
}

func (d defaultHostfile) read(p Process) (*Allocation, error) {
	env := p.Env
	if path := env(d.path); path == "" || path == "none" {
		return nil, nil
	}
	a, err := readFile(env, d.path, d.slots)
	if err != nil || d.slotsVar == "" || !slices.ContainsFunc(a.Hosts, func(h hostfile.Host) bool { return h.Slots == 0 }) {
		return a, err
	}
	switch strings.ToLower(env(d.slotsVar)) {
	case "cores", "hwthreads", "all", "allcores":
		return a, nil
	}
	slots, err := env.count(d.slotsVar)
	a.defaultSlots(slots)
	return a, err
}

// readFile reads the hostfile that a variable names, and gives slots to each bare name.
func readFile(env Env, name string, slots int) (*Allocation, error) {
	hosts, err := hostfile.Read(env(name))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	a := &Allocation{Source: name, Hosts: hosts}
	a.defaultSlots(slots)
	return a, nil
}

func (a *Allocation) defaultSlots(slots int) {
	for i := range a.Hosts {
		a.Hosts[i].Slots = cmp.Or(a.Hosts[i].Slots, slots)
	}
}
