package allocation

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

// process reads NAME=VALUE pairs that ";" separates. A value "<TEXT" becomes the path of a file with that text, and
// the word "terminal" gives the process one.
func process(t *testing.T, pairs string) Process {
	t.Helper()
	env := map[string]string{}
	for pair := range strings.SplitSeq(pairs, ";") {
		name, value, _ := strings.Cut(pair, "=")
		if text, isFile := strings.CutPrefix(value, "<"); isFile {
			value = filepath.Join(t.TempDir(), "hosts")
			require.NoError(t, os.WriteFile(value, []byte(text), 0o600))
		}
		env[name] = value
	}
	_, terminal := env["terminal"]
	return Process{Env: func(name string) string { return env[name] }, Terminal: terminal}
}

// The values are those that Slurm 22.05 sets.
const (
	// salloc -N2 -n4
	salloc = "SLURM_JOB_ID=1;SLURM_JOB_NODELIST=n[1-2];SLURM_JOB_CPUS_PER_NODE=8(x2);SLURM_TASKS_PER_NODE=2(x2);SLURM_NTASKS=4;"
	// srun, and srun -n1 -w n2, in that allocation
	wideStep   = salloc + "SLURM_PROCID=0;SLURM_STEP_NODELIST=n[1-2];SLURM_STEP_TASKS_PER_NODE=2(x2);SLURM_STEP_NUM_TASKS=4;"
	narrowStep = salloc + "SLURM_PROCID=0;SLURM_STEP_NODELIST=n2;SLURM_STEP_TASKS_PER_NODE=1;SLURM_STEP_NUM_TASKS=1;SLURM_TASKS_PER_NODE=1;SLURM_NTASKS=1;"
	pty        = "SLURM_PTY_PORT=40000;"
	// salloc -N1 -n2 : -N2 -n3
	heterogeneous = "SLURM_JOB_ID=1;SLURM_HET_SIZE=2;SLURM_NTASKS=5;SLURM_JOB_NODELIST_HET_GROUP_0=n1;SLURM_TASKS_PER_NODE_HET_GROUP_0=2;" +
		"SLURM_JOB_NODELIST_HET_GROUP_1=n[2-3];SLURM_TASKS_PER_NODE_HET_GROUP_1=2,1;"
)

func TestAllocations(t *testing.T) {
	for pairs, want := range map[string]string{
		salloc: "n1:2 n2:2 -n 4",
		salloc + "SLURM_NTASKS=;SLURM_TASKS_PER_NODE=8(x2)":                              "n1:8 n2:8",
		salloc + "SLURM_JOB_NODELIST=r[1-2]n[09-10],gpu;SLURM_TASKS_PER_NODE=2(x3),0,1":  "r1n09:2 r1n10:2 r2n09:2 gpu:1 -n 4",
		"SLURM_JOBID=1;SLURM_NODELIST=a;SLURM_TASKS_PER_NODE=3;SLURM_NPROCS=3":           "a:3 -n 3",
		wideStep + pty + "terminal":                                                      "n1:2 n2:2 -n 4",
		narrowStep:                                                                       "n2:1 -n 1",
		narrowStep + pty:                                                                 "n2:1 -n 1",
		narrowStep + pty + "terminal;SLURM_CPUS_PER_TASK=3":                              "n1:2 n2:2",
		narrowStep + "SLURM_TASKS_PER_NODE=2(x2);SLURM_NTASKS=4":                         "n1:2 n2:2 -n 4", // --preserve-env
		wideStep + "SLURM_JOB_NODELIST=m[1-2];SLURM_TASKS_PER_NODE=3(x2);SLURM_NTASKS=6": "m1:3 m2:3 -n 6", // submitted from a step
		heterogeneous:              "n1:2 n2:2 n3:1",
		heterogeneous + narrowStep: "n2:1 -n 1",
		salloc + "GORUN_SIZE=1;PBS_JOBID=1;HYDRA_HOST_FILE=<x": "n1:2 n2:2 -n 4",

		"PBS_JOBID=1.server;PBS_NODEFILE=<a\nb\n": "a:1 b:1",
		"PBS_NODEFILE=<a\na\nb\na\n":              "a:2 b:1 a:1",

		"LSB_JOBID=1;LSB_MCPU_HOSTS=a 1 b 3 ;LSB_HOSTS=x":     "a:1 b:3",
		"LSB_DJOB_HOSTFILE=<a\nb\nb\n;LSB_HOSTS=x":            "a:1 b:2",
		"LSB_DJOB_RANKFILE=<b\na\nb\n;LSB_MCPU_HOSTS=b 2 a 1": "b:1 a:1 b:1",
		"LSB_HOSTS=a a b": "a:2 b:1",

		"SGE_ROOT=/sge;NSLOTS=3;PE_HOSTFILE=<a 2 all.q@a UNDEFINED\nb 1 all.q@b UNDEFINED\n": "a:2 b:1",
		"SGE_ROOT=/sge;NSLOTS=1;NHOSTS=1": "localhost:1",

		"OMPI_MCA_orte_default_hostfile=<a slots=2\nb\n;OMPI_MCA_orte_set_default_slots=3":  "a:2 b:3",
		"OMPI_MCA_orte_default_hostfile=<a slots=2\n;OMPI_MCA_orte_set_default_slots=numas": "a:2",
		"PRTE_MCA_prte_default_hostfile=<a\n;PRTE_MCA_prte_set_default_slots=cores":         "a:0",
		"PRTE_MCA_prte_default_hostfile=<a\n;OMPI_MCA_orte_default_hostfile=<b":             "a:0",
		"I_MPI_HYDRA_HOST_FILE=<a\nb\n;I_MPI_PERHOST=2;HYDRA_HOST_FILE=<x":                  "a:2 b:2",
		"I_MPI_HYDRA_HOST_FILE=<a\n;I_MPI_PERHOST=allcores":                                 "a:0",
		"HYDRA_HOST_FILE=<a:2\nb\n;OMPI_MCA_orte_default_hostfile=none":                     "a:2 b:1",
	} {
		p := process(t, pairs)
		a, err := Find(p)
		require.NoError(t, err, pairs)
		require.NotNil(t, a, pairs)
		require.NoError(t, a.CheckAlone(p), pairs)
		var words []string
		for _, h := range a.Hosts {
			words = append(words, fmt.Sprintf("%s:%d", h.Name, h.Slots))
		}
		if a.Ranks > 0 {
			words = append(words, fmt.Sprint("-n ", a.Ranks))
		}
		assert.Equal(t, want, strings.Join(words, " "), pairs)
	}
}

func TestALoginHostHasNoAllocation(t *testing.T) {
	a, err := Find(process(t, "SLURM_CONF=/x;SLURM_JOB_NUM_NODES=2;SGE_ROOT=/sge;LSB_DEFAULTQUEUE=q;PBS_SERVER=s;I_MPI_PERHOST=2;GORUN_SIZE=4;HYDRA_HOST_FILE="))
	require.NoError(t, err)
	assert.Nil(t, a)
}

func TestAnAdoptedLoginHasNoAllocation(t *testing.T) {
	p := process(t, "SLURM_JOB_ID=1")
	a, err := Find(p)
	require.NoError(t, err)
	assert.Nil(t, a)
	j, err := Slurm(p.Env)
	require.NoError(t, err)
	assert.Nil(t, j)
}

func TestBrokenAllocationsNameTheVariable(t *testing.T) {
	for pairs, want := range map[string]string{
		"SLURM_JOB_ID=1;SLURM_JOB_NUM_NODES=2":         "SLURM_JOB_NODELIST names no node",
		"SLURM_JOB_ID=1;SLURM_NNODES=2;SLURM_NTASKS=8": "SLURM_JOB_NODELIST names no node",
		"SLURM_JOB_ID=1;SLURM_PROCID=1":                "SLURM_JOB_NODELIST names no node",
		"SLURM_JOB_NODELIST=a":                         "SLURM_JOB_NODELIST is set, but SLURM_TASKS_PER_NODE is not",
		salloc + "SLURM_JOB_NODELIST=n[1-":             "SLURM_JOB_NODELIST: ",
		salloc + "SLURM_JOB_NODELIST=-oProxyCommand,b": "SLURM_JOB_NODELIST: ",
		salloc + "SLURM_TASKS_PER_NODE=2":              "SLURM_TASKS_PER_NODE=2 does not match the 2 nodes",
		salloc + "SLURM_TASKS_PER_NODE=2(x999999)":     "does not match the 2 nodes",
		salloc + "SLURM_TASKS_PER_NODE=2(x2":           "SLURM_TASKS_PER_NODE: want counts",
		salloc + "SLURM_TASKS_PER_NODE=0(x2)":          "SLURM_TASKS_PER_NODE gives no node a task",
		salloc + "SLURM_NTASKS=four":                   "SLURM_NTASKS: ",
		heterogeneous + "SLURM_HET_SIZE=3":             "SLURM_JOB_NODELIST_HET_GROUP_2",
		"PBS_JOBID=1;HYDRA_HOST_FILE=<a":               "PBS_JOBID is set, but PBS_NODEFILE is not",
		"PBS_NODEFILE=/no/such":                        "PBS_NODEFILE: open /no/such",
		"PBS_NODEFILE=<":                               "no hosts are listed",
		"LSB_JOBID=1":                                  "LSB_MCPU_HOSTS is not",
		"LSB_MCPU_HOSTS=a 1 b":                         "LSB_MCPU_HOSTS: want pairs",
		"LSB_MCPU_HOSTS=a b":                           "LSB_MCPU_HOSTS: slots of a",
		"SGE_ROOT=/sge;NSLOTS=4;NHOSTS=2":              "PE_HOSTFILE is not",
		"I_MPI_HYDRA_HOST_FILE=<a;I_MPI_PERHOST=0":     "I_MPI_PERHOST: ",
		"OMPI_MCA_orte_default_hostfile=<a;OMPI_MCA_orte_set_default_slots=sockets": "OMPI_MCA_orte_set_default_slots: ",
	} {
		_, err := Find(process(t, pairs))
		assert.ErrorContains(t, err, want, pairs)
	}
}

func TestOneOfSeveralProcessesMayNotFillTheAllocation(t *testing.T) {
	for pairs, want := range map[string]string{
		wideStep:       "one of 4 processes (SLURM_STEP_NUM_TASKS)",
		wideStep + pty: "SLURM_STEP_NUM_TASKS", // a step that was started from an interactive one
		wideStep + "SLURM_PROCID=1;SLURM_STEP_TASKS_PER_NODE=3,1": "SLURM_STEP_NUM_TASKS", // --preserve-env
		salloc + "GORUN_SIZE=2":                                   "GORUN_SIZE",
		"PBS_NODEFILE=<a;OMPI_COMM_WORLD_SIZE=2":                  "OMPI_COMM_WORLD_SIZE",
		"HYDRA_HOST_FILE=<a;PMI_SIZE=2":                           "PMI_SIZE",
	} {
		p := process(t, pairs)
		a, err := Find(p)
		require.NoError(t, err, pairs)
		assert.ErrorContains(t, a.CheckAlone(p), want, pairs)
	}
}

func TestTestsLeaveEveryKindOfAllocation(t *testing.T) {
	var signs []string
	_, err := Find(Process{Env: func(name string) string { signs = append(signs, name); return "" }})
	require.NoError(t, err)
	for _, name := range signs {
		t.Setenv(name, "1")
	}
	realjob.LeaveAllocation()
	for _, name := range signs {
		assert.Empty(t, os.Getenv(name), name)
	}
}
