package allocation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
)

// A SlurmJob is the Slurm allocation that gorun runs in.
type SlurmJob struct {
	// Nodes is in Slurm's order, one component after another.
	Nodes []SlurmNode
	// Heterogeneous says that the job has several components, so srun needs --het-group.
	Heterogeneous bool
	// Self is the node that gorun runs on. It is empty in a shell that salloc started on a login host.
	Self string

	byName     map[string]int
	components []component
}

// A SlurmNode is one component's share of a node.
type SlurmNode struct {
	// Name is the NodeName, which need not be a host name.
	Name string
	// Group numbers the component, from 0.
	Group int
}

// A component is some nodes, and the variables that describe them.
type component struct {
	// list is the variable that names the nodes. The names of the others end in suffix.
	list, suffix string
	nodes        []string
}

// Slurm returns nil outside a Slurm allocation.
func Slurm(env Env) (*SlurmJob, error) {
	if env.first("SLURM_JOB_ID", "SLURM_JOBID") == "" || onlyJobID(env) {
		return nil, nil
	}
	return readSlurm(env)
}

// onlyJobID reports whether nothing describes the job, as in an ssh login that pam_slurm_adopt has added to it.
func onlyJobID(env Env) bool {
	return env.first("SLURM_JOB_NODELIST", "SLURM_NODELIST", "SLURM_HET_SIZE", "SLURM_JOB_NUM_NODES", "SLURM_NNODES",
		"SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE", "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_PROCID") == ""
}

func readSlurm(env Env) (*SlurmJob, error) {
	groups, err := env.count("SLURM_HET_SIZE")
	if err != nil {
		return nil, err
	}
	j := &SlurmJob{Heterogeneous: groups > 1, Self: env("SLURMD_NODENAME"), byName: map[string]int{}}
	for group := range max(groups, 1) {
		var c component
		if j.Heterogeneous {
			c.suffix = "_HET_GROUP_" + strconv.Itoa(group)
		}
		c.list = cmp.Or(env.first("SLURM_JOB_NODELIST"+c.suffix, "SLURM_NODELIST"+c.suffix), "SLURM_JOB_NODELIST"+c.suffix)
		if c.nodes, err = hostfile.Expand(env(c.list)); err != nil {
			return nil, fmt.Errorf("%s: %w", c.list, err)
		} else if c.nodes == nil {
			return nil, fmt.Errorf("this is a Slurm job, but %s names no node", c.list)
		}
		for _, name := range c.nodes {
			if _, known := j.Node(name); !known {
				j.byName[strings.ToLower(name)] = len(j.Nodes)
			}
			j.Nodes = append(j.Nodes, SlurmNode{Name: name, Group: group})
		}
		j.components = append(j.components, c)
	}
	return j, nil
}

// Node finds a node by its name in a list of hosts. j may be nil.
func (j *SlurmJob) Node(name string) (SlurmNode, bool) {
	if j != nil {
		if i, ok := j.byName[strings.ToLower(name)]; ok {
			return j.Nodes[i], true
		}
	}
	return SlurmNode{}, false
}

func slurm(p Process) (*Allocation, error) {
	env := p.Env
	if env.first("SLURM_JOB_ID", "SLURM_JOBID", "SLURM_JOB_NODELIST", "SLURM_NODELIST") == "" || onlyJobID(env) {
		return nil, nil
	}
	j, err := readSlurm(env)
	if err != nil {
		return nil, err
	}
	// In a step, the variables that count tasks describe the step, while the list of nodes remains the job's.
	parts, byCPUs := j.components, false
	step, _ := hostfile.Expand(env("SLURM_STEP_NODELIST"))
	narrow := inStep(env) && len(step) > 0 && len(step) < len(j.Nodes) &&
		!slices.ContainsFunc(step, func(name string) bool { _, ours := j.Node(name); return !ours })
	switch {
	case narrow && !p.InSlurmShell():
		parts = []component{{list: "SLURM_STEP_NODELIST", nodes: step}}
	case narrow:
		byCPUs = !j.Heterogeneous
	}
	a := &Allocation{Source: parts[0].list}
	for _, c := range parts {
		if err := a.addComponent(env, c, byCPUs); err != nil {
			return nil, err
		}
	}
	if len(parts) == 1 && !byCPUs {
		a.Ranks, err = env.count(cmp.Or(env.first("SLURM_NTASKS", "SLURM_NPROCS"), "SLURM_NTASKS"))
	}
	return a, err
}

// addComponent gives each node a slot for each of its tasks or, with byCPUs, for each task that would fit.
func (a *Allocation) addComponent(env Env, c component, byCPUs bool) error {
	perTask, err := env.count("SLURM_CPUS_PER_TASK" + c.suffix)
	if err != nil {
		return err
	}
	perTask = max(perTask, 1)
	cpus, cpusErr := c.perNode(env, "SLURM_JOB_CPUS_PER_NODE")
	slots, err := c.perNode(env, "SLURM_TASKS_PER_NODE")
	if byCPUs {
		slots, err = slices.Clone(cpus), cpusErr
		for i := range slots {
			slots[i] = max(slots[i]/perTask, 1)
		}
	}
	if err != nil {
		return err
	}
	for i, name := range c.nodes {
		if slots[i] > 0 {
			a.Hosts = append(a.Hosts, hostfile.Host{Name: name, Slots: slots[i]})
		}
		if cpusErr == nil {
			a.CPUs += cpus[i]
		} else {
			a.CPUs += slots[i] * perTask
		}
	}
	if a.Hosts == nil {
		return fmt.Errorf("SLURM_TASKS_PER_NODE%s gives no node a task", c.suffix)
	}
	return nil
}

// perNode reads a count for each node, in the form "2(x3),1".
func (c component) perNode(env Env, name string) ([]int, error) {
	name += c.suffix
	if env(name) == "" {
		return nil, env.missing(name, c.list)
	}
	var counts []int
	for item := range strings.SplitSeq(env(name), ",") {
		number, times, repeated := strings.Cut(item, "(x")
		if !repeated {
			times = "1)"
		}
		times, closed := strings.CutSuffix(times, ")")
		count, countErr := strconv.ParseUint(number, 10, 20)
		repeats, repeatsErr := strconv.ParseUint(times, 10, 20)
		if !closed || countErr != nil || repeatsErr != nil {
			return nil, fmt.Errorf("%s: want counts such as 2(x3),1, not %.40q", name, item)
		}
		if counts = append(counts, slices.Repeat([]int{int(count)}, int(repeats))...); len(counts) > len(c.nodes) {
			break
		}
	}
	if len(counts) != len(c.nodes) {
		return nil, fmt.Errorf("%s=%.80s does not match the %d nodes of %s", name, env(name), len(c.nodes), c.list)
	}
	return counts, nil
}

// inStep reports whether the step's variables are current. A job that was submitted from a step inherits them.
func inStep(env Env) bool {
	return env("SLURM_STEP_TASKS_PER_NODE") != "" && env("SLURM_STEP_TASKS_PER_NODE") == env("SLURM_TASKS_PER_NODE")
}

// InSlurmShell reports whether this is the one task of srun --pty that has a user at it. The steps and jobs which
// that user starts inherit the variable, but not the terminal.
func (p Process) InSlurmShell() bool { return p.Terminal && p.Env("SLURM_PTY_PORT") != "" }

// amongSlurmTasks reports whether other tasks of a step may be running the same command.
func (p Process) amongSlurmTasks() bool {
	return cmp.Or(p.Env("SLURM_PROCID"), "0") != "0" || inStep(p.Env) && !p.InSlurmShell()
}
