package step

import (
	"slices"
	"strings"
)

// A nameSet holds names of variables. One that ends in a star stands for all that start so.
type nameSet []string

func (s nameSet) has(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	return slices.ContainsFunc(s, func(member string) bool {
		prefix, star := strings.CutSuffix(member, "*")
		return name == member || star && strings.HasPrefix(name, prefix)
	})
}

var (
	// ofSlurm holds all that srun may take for an option, or set for a task.
	ofSlurm = nameSet{"SLURM_*", "SLURMD_*", "SRUN_*"}
	// forSrun holds those that lead srun to the job, or that tune its nodes without shaping the step.
	forSrun = nameSet{
		"SLURM_JOB_ID", "SLURM_JOBID", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_CLUSTER_NAME", "SLURM_WORKING_CLUSTER",
		"SLURM_NODE_ALIASES", "SLURM_JWT", "SLURM_SACK_*", "SLURM_SPANK_*",
		"SLURM_ACCTG_FREQ", "SLURM_CPU_FREQ_REQ", "SLURM_GPU_FREQ", "SLURM_NETWORK", "SLURM_PROFILE",
	}
	// ofNode holds those that are as true for a rank as for the agent above it.
	ofNode = nameSet{
		"SLURMD_NODENAME", "SLURM_NODEID", "SLURM_CPUS_ON_NODE", "SLURM_GPUS_ON_NODE", "SLURM_STEP_GPUS", "SLURM_TOPOLOGY_*",
		"SLURM_STEP_ID", "SLURM_STEPID", "SLURM_CONF",
	}
	// ofTask holds those that describe one task and its step. They would make a rank take itself for that task.
	ofTask = nameSet{
		"SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS", "SLURM_TASK_PID", "SLURM_STEP_*", "SLURM_CPU_BIND*", "SLURM_MEM_BIND*",
		"SLURM_LAUNCH_NODE_IPADDR", "SLURM_SRUN_COMM_*", "SLURM_PTY_*", "SLURM_PMI*",
	}
	// ofPMI holds what a step around gorun has offered to its own task.
	ofPMI = nameSet{"PMI_*", "PMIX_*"}
	// pmixSettings are the user's, and so are passed on.
	pmixSettings = nameSet{"PMIX_MCA_*"}
)

// srunEnviron returns gorun's environment without what would shape the step: the job's options, and those of any step
// around gorun, are all in variables that srun reads.
func srunEnviron(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		return ofSlurm.has(pair) && !forSrun.has(pair) || ofPMI.has(pair) && !pmixSettings.has(pair)
	})
}

// jobVariables returns those of Slurm's variables in gorun's environment that hold for the whole job.
func jobVariables(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		return !ofSlurm.has(pair) || ofNode.has(pair) || ofTask.has(pair)
	})
}

// agentEnviron returns a task's environment with the job's variables in place of the step's, which count one task for
// each node.
func agentEnviron(task, job []string) []string {
	return append(slices.DeleteFunc(slices.Clone(task), func(pair string) bool {
		return ofSlurm.has(pair) && !ofNode.has(pair)
	}), job...)
}
