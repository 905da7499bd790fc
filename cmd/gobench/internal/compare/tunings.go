package compare

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// A tuning is one choice of a peer's transports and components. Every tuning
// that might be a peer's best is tried, since that differs from case to case.
type tuning struct {
	name string
	// env is for the ranks.
	env []string
	// cpus, if not nil, has the CPU of the even ranks and that of the odd ones.
	cpus []string
}

func (t tuning) with(name string, env ...string) tuning {
	return tuning{name: t.name + ", " + name, env: slices.Concat(t.env, env)}
}

// pinned returns t with its ranks dealt out to two cores, unless the machine has no two.
// The launchers' own binding would leave the two cores that a crowded job is confined to.
func (t tuning) pinned() []tuning {
	cpus, err := pickCPUs()
	if err != nil {
		return nil
	}
	t = t.with("pinned")
	t.cpus = cpus[:2]
	return []tuning{t}
}

const pinningScript = `cpu=$0; [ $((${OMPI_COMM_WORLD_RANK:-$PMI_RANK} % 2)) = 0 ] || cpu=$1; shift; exec taskset -c "$cpu" "$@"`

const (
	ucxSharedMemory = "UCX_TLS=sm,self"
	ucxLoopback     = "UCX_NET_DEVICES=lo"
)

// ucxAcrossHosts returns UCX's variables for a setting with several hosts.
func ucxAcrossHosts(s setting) []string {
	transports := "UCX_TLS=tcp,self"
	if s != tcp {
		transports += ",sm"
	}
	return []string{transports, "UCX_NET_DEVICES=" + netns.Interface}
}

// Open MPI passes UCX over unless it finds an RDMA device or is told to take any.
var openMPIOnUCX = []string{
	"OMPI_MCA_pml=ucx", "OMPI_MCA_osc=ucx", "OMPI_MCA_btl=self",
	"OMPI_MCA_opal_common_ucx_tls=any", "OMPI_MCA_opal_common_ucx_devices=any",
	"OMPI_MCA_pml_ucx_tls=any", "OMPI_MCA_pml_ucx_devices=any",
}

// isOpenMPI4 tells the versions before PRRTE, whose flags and components differ.
func (p *peer) isOpenMPI4() bool { return p.family == openMPI && p.version < "5" }

func (p *peer) tunings(r row) []tuning {
	tunings := mpichTunings(r)
	if p.family == openMPI {
		tunings = p.openMPITunings(r)
	}
	if r.kind != threadsJob && r.kind != crowdJob && r.kind != twoByTwoJob {
		return tunings
	}
	for i, t := range tunings {
		switch {
		case p.family == openMPI:
			tunings[i] = t.with("yield", "OMPI_MCA_mpi_yield_when_idle=1")
			// Threads or ranks that spin on their host's only core take up to seconds a step.
			if !r.setting.confined() || r.name == "threads:1" {
				tunings = append(tunings, t.with("spin", "OMPI_MCA_mpi_yield_when_idle=0"))
			}
			t = tunings[i]
		case r.kind != threadsJob:
			t = t.with("throttle", "MPIR_CVAR_CH4_PROGRESS_THROTTLE=1", "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=1")
			tunings = append(tunings, t)
		}
		if !r.setting.confined() {
			tunings = append(tunings, t.pinned()...)
		}
	}
	return tunings
}

func (p *peer) openMPITunings(r row) []tuning {
	switch r.setting {
	case ucx:
		if p.ucx != r.ucx {
			return nil
		}
		return []tuning{{name: "ucx", env: slices.Concat(openMPIOnUCX, []string{ucxSharedMemory, ucxLoopback})}}
	case mixed, twoByTwo:
		return []tuning{
			{name: "btl sm and tcp", env: []string{"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader,tcp", "OMPI_MCA_btl_tcp_if_include=" + netns.Interface}},
			{name: "ucx", env: slices.Concat(openMPIOnUCX, ucxAcrossHosts(r.setting))},
		}
	case tcp:
		ob1 := tuning{name: "btl tcp", env: []string{"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=" + netns.Interface}}
		if r.windows && p.isOpenMPI4() {
			ob1 = ob1.with("osc pt2pt", "OMPI_MCA_osc=pt2pt")
		} else if r.windows {
			ob1 = ob1.with("osc rdma", "OMPI_MCA_osc=rdma")
		}
		return []tuning{ob1, {name: "ucx", env: slices.Concat(openMPIOnUCX, ucxAcrossHosts(r.setting))}}
	}
	ob1 := tuning{name: "btl sm", env: []string{"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader"}}
	if r.windows {
		return []tuning{ob1.with("osc sm", "OMPI_MCA_osc=sm"), ob1.with("osc rdma", "OMPI_MCA_osc=rdma")}
	}
	return []tuning{ob1}
}

func mpichTunings(r row) []tuning {
	switch r.setting {
	case ucx:
		return nil
	case tcp, mixed, twoByTwo:
		tunings := []tuning{{name: "ucx", env: slices.Concat([]string{"MPIR_CVAR_CH4_NETMOD=ucx"}, ucxAcrossHosts(r.setting))}}
		if smallPut(r) {
			return tunings
		}
		return append(tunings, tuning{name: "ofi", env: []string{"MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=tcp", "FI_TCP_IFACE=" + netns.Interface}})
	}
	return []tuning{{name: "shm", env: []string{ucxLoopback, "FI_TCP_IFACE=lo"}}}
}

// smallPut reports whether a row times a put that MPICH over libfabric does not complete. Its flush of up to 128 bytes
// returns while the target's window still holds the old value.
func smallPut(r row) bool {
	name, _, _ := strings.Cut(r.ours, ":")
	return name == "put" && r.size <= 128
}

// command returns the words that start the twin, up to its arguments.
func (p *peer) command(t tuning, r row, net *network) []string {
	words := []string{p.mpirun, "-n", strconv.Itoa(r.kind.ranks())}
	if p.family == mpich {
		words = append(words, hydraFlags(r, net)...)
	} else {
		words = append(words, p.openMPIFlags(r, net)...)
	}
	for _, pair := range t.env {
		if name, value, _ := strings.Cut(pair, "="); p.family == mpich {
			words = append(words, "-genv", name, value)
		} else {
			words = append(words, "-x", pair)
		}
	}
	if t.cpus != nil {
		words = append(words, "sh", "-c", pinningScript, t.cpus[0], t.cpus[1])
	}
	if r.group == cgGroup {
		return append(words, p.cg)
	}
	return append(words, p.twin)
}

// bound reports whether a peer's launcher binds each rank to a core. In the tcp and 2+2 settings, each host has been
// confined to its core already.
func (r row) bound() bool { return r.setting != tcp && !r.kind.crowded() }

func hydraFlags(r row, net *network) []string {
	flags := []string{"-localhost", "127.0.0.1"}
	if net != nil {
		rsh, hosts := net.remote(r.setting)
		flags = []string{"-launcher", "ssh", "-launcher-exec", rsh, "-hosts", hosts}
	}
	if r.bound() {
		flags = append(flags, "-bind-to", "core")
	}
	return flags
}

func (p *peer) openMPIFlags(r row, net *network) []string {
	// The binding is spelled out, since Open MPI 5 takes --oversubscribe to mean none.
	binding := "none"
	if r.bound() {
		binding = "core:overload-allowed"
	}
	flags := []string{"--allow-run-as-root", "--bind-to", binding}
	if net != nil {
		agent := []string{"--prtemca", "plm_ssh_agent"}
		if p.isOpenMPI4() {
			agent = []string{"--mca", "plm_rsh_agent"}
		}
		rsh, hosts := net.remote(r.setting)
		return slices.Concat(flags, agent, []string{rsh, "-H", hosts})
	}
	if p.isOpenMPI4() {
		flags = append(flags, "--mca", "oob_tcp_if_include", "lo")
	}
	return append(flags, "--oversubscribe")
}
