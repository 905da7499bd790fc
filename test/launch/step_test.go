//go:build linux

package launch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// strictSite has the defaults that would upset a step of agents, and its argument is a TaskProlog that prints.
const strictSite = `TaskPlugin=task/affinity
TaskPluginParam=Cores
TaskProlog=%s
KillOnBadExit=1
WaitTime=1
MpiDefault=pmi2
SrunPortRange=61000-61999
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=10
GresTypes=gpu
NodeName=DEFAULT CPUs=2 Sockets=1 CoresPerSocket=2 RealMemory=1000 Gres=gpu:2`

// A site is a login host and the nodes a and b. None has an sshd.
type site struct {
	*netns.Cluster
	conf string
}

func (s site) run(t *testing.T, words ...string) *job {
	return command(t, slices.Concat(s.Hosts[0].Enter(), words)...).with(s.conf)
}

func (s site) salloc(t *testing.T, words ...string) *job {
	return s.run(t, append([]string{"salloc", "--quiet", "-N2", "-n4"}, words...)...)
}

// stubs returns a PATH in which scripts, given as pairs of a name and a text, come first.
func stubs(t *testing.T, pairs ...string) string {
	dir := t.TempDir()
	for pair := range slices.Chunk(pairs, 2) {
		write(t, filepath.Join(dir, pair[0]), "#!/bin/sh\n"+pair[1]+"\n")
	}
	return "PATH=" + dir + ":" + os.Getenv("PATH")
}

func TestAgentsStartWithSrun(t *testing.T) {
	t.Parallel()
	c := netns.Start(t, "login", "a", "b")
	prolog := write(t, filepath.Join(t.TempDir(), "prolog"), "#!/bin/sh\n[ $SLURM_STEP_ID ] && [ -z \"$QUIET\" ] && echo print Welcome\nexit 0\n")
	s := site{c, c.SlurmAt(t, netns.Site{
		Nodes: c.Hosts[1:], Conf: fmt.Sprintf(strictSite, prolog),
		Gres: "Name=gpu File=/dev/zero Flags=nvidia_gpu_env\nName=gpu File=/dev/full Flags=nvidia_gpu_env\n",
	})}
	// Slurm runs four jobs at once on a core, and is slow to start those that have had to wait.
	var all sync.WaitGroup
	alongside(t, &all, "starts", s.checkStarts)
	alongside(t, &all, "failures", s.checkFailures)
	alongside(t, &all, "endings", s.checkEndings)
	all.Wait()
}

func (s site) checkStarts(t *testing.T) {
	s.salloc(t, gorun, "hostname").ends(0).prints("a", "a", "b", "b")
	s.salloc(t, gorun, probe, "join", "where", "finish").ends(0).prints("0/4 0/2 a true", "1/4 1/2 a true", "2/4 0/2 b true", "3/4 1/2 b true")

	// Each rank has all of the job's share of its node, and the job's variables rather than a task's.
	show := write(t, filepath.Join(t.TempDir(), "show"), `#!/bin/sh
echo $SLURMD_NODENAME $(nproc) $CUDA_VISIBLE_DEVICES $MINE $SLURM_PROCID $SLURM_STEP_NUM_TASKS $PMI_RANK $SLURM_JOB_NUM_NODES \
	$(scontrol show step $SLURM_JOB_ID.$SLURM_STEP_ID | grep -o 'cpu=2,\|mem=20M,\|Tasks=.')`)
	want := func(nodes ...string) (lines []string) {
		for _, node := range nodes {
			lines = append(lines, fmt.Sprint(node, " ", runtime.NumCPU(), " 0,1 mine 2 Tasks=1 cpu=2, mem=20M,"))
		}
		return lines
	}
	s.salloc(t, "--gpus-per-task=1", "env", "MINE=mine", "SLURM_CPUS_PER_TASK=1", "SRUN_CPUS_PER_TASK=1", "SLURM_EXACT=1", "SLURM_LABELIO=1",
		"SLURM_DISTRIBUTION=arbitrary", "SLURM_EXPORT_ENV=NONE", "SLURM_CPU_BIND=map_cpu:0", "SLURM_STDINMODE=0", "SLURM_STDOUTMODE=/dev/null",
		"SLURM_MEM_PER_NODE=1", gorun, "--bind-to", "none", "-H", "b:2", show).ends(0).prints(want("b", "b")...)
	// The shell of srun --pty is bound to one core, and all of its step's tasks hold on to their resources.
	shell := `[ $SLURM_PROCID != 0 ] || ` + gorun + ` --bind-to none -H a ` + show
	j := s.salloc(t, "--gpus=4", testenv.Program(t, "script", "bsdutils"), "-qec", "srun --kill-on-bad-exit=0 --wait=0 --pty sh -c '"+shell+"'", os.DevNull).with("MINE=mine")
	_, err := j.StdinPipe()
	require.NoError(t, err)
	assert.Contains(t, j.ends(0).stdout.String(), want("a")[0])
	// A step that has been given a part of a node keeps to it.
	s.salloc(t, "srun", "-N1", "-n1", "-c1", "--exact", gorun, "nproc").with("QUIET=1").ends(0).prints("1")

	out := filepath.Join(t.TempDir(), "out")
	s.run(t, "sbatch", "--quiet", "-N2", "-n4", "--output", out, "--wrap",
		gorun+` sh -c 'echo $SLURMD_NODENAME $SLURM_NTASKS $SLURM_STEP_ID'; `+gorun+` -n 1 sh -c 'echo alone $SLURM_STEP_ID'; echo done`).with("QUIET=1").start()
	var text []byte
	require.True(t, within(patience, func() bool {
		text, _ = os.ReadFile(out)
		return strings.Contains(string(text), "done")
	}))
	assert.ElementsMatch(t, []string{"a 4 0", "a 4 0", "b 4 0", "b 4 0", "alone", "done", ""}, strings.Split(string(text), "\n"))
}

func (s site) checkFailures(t *testing.T) {
	// The nodes share no files, and seem to be of two kinds, so each gets gorun in a round of its own.
	private := t.TempDir()
	for _, h := range s.Hosts[1:] {
		require.NoError(t, h.Hide(private))
	}
	script := write(t, filepath.Join(private, "script"), "#!/bin/sh\necho $0\n")
	kinds := stubs(t, "sha256sum", "", "uname", `[ $SLURMD_NODENAME = a ] && exec /bin/uname "$@"; echo linux `+runtime.GOARCH)
	j := s.salloc(t, gorun, script).with(kinds, "GORUN_CACHE="+private+"/cache").ends(0)
	assert.Equal(t, 4, strings.Count(j.stdout.String(), private+"/cache/"))

	// One allocation serves these, which each print their last words and their status.
	require.NoError(t, s.Hosts[2].Run("ip", "rule", "add", "dport", "20000", "prohibit"))
	require.NoError(t, s.Hosts[2].Run("mount", "-o", "remount,noexec", private))
	var commands, patterns []string
	for _, c := range []struct{ command, pattern string }{
		{"GORUN_CACHE=" + private + "/cache $0 true", "srun: host b: cannot store and run programs in"},
		{stubs(t, "scontrol", "echo SrunPortRange = 20000-20000") + " GORUN_LINK_TIMEOUT=1s $0 true", "srun: host b: its agent cannot call gorun back: .*:20000"},
		{"SLURM_JOB_ID=999999 $0 true", "Invalid job id"},
		{"$0 -H a,elsewhere true", "host elsewhere: ssh: Could not resolve"},
		{"$0 --rsh false true", "false: exit status 1"},
	} {
		commands, patterns = append(commands, c.command+" 2>&1; echo $?"), append(patterns, c.pattern+".*\n1\n")
	}
	j = s.salloc(t, "sh", "-c", strings.Join(commands, "\n"), gorun).ends(0)
	assert.Regexp(t, strings.Join(patterns, ".*"), j.stdout.String())
}

func (s site) checkEndings(t *testing.T) {
	// The allocation outlasts each gorun, so that its end cannot be what cleans up.
	holder := s.salloc(t, "sh", "-c", "env | grep ^SLURM_; echo ready; exec cat")
	release, err := holder.StdinPipe()
	require.NoError(t, err)
	defer func() {
		release.Close()
		holder.ends(0)
	}()
	env := holder.ready(1).stdout.lines()
	env = env[:len(env)-1]
	start := func(args ...string) *job {
		j := s.run(t, append([]string{gorun}, args...)...).with(env...)
		j.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		return j.ready(4)
	}
	slurm := func(command string) {
		s.run(t, "sh", "-c", command+` $(squeue --steps --noheader --format=%i --jobs=$SLURM_JOB_ID)`).with(env...).ends(0)
	}

	start(wrapped()...).signal(syscall.SIGKILL).ends(-1)

	j := start(probe, "join", "ready", "sleep")
	stopped := func() bool { return strings.Contains(procFile(j.pid(3), "status"), "(stopped)") }
	require.NoError(t, syscall.Kill(-j.Process.Pid, syscall.SIGTSTP), "as Ctrl-Z does")
	require.True(t, within(patience, func() bool { return stopped() && strings.Contains(procFile(j.Process.Pid, "status"), "(stopped)") }))
	require.NoError(t, syscall.Kill(-j.Process.Pid, syscall.SIGCONT))
	require.True(t, within(patience, func() bool { return !stopped() }))
	require.NoError(t, syscall.Kill(-j.Process.Pid, syscall.SIGINT), "as Ctrl-C does")
	j.ends(130).lastSays("SIGINT")

	// The other node outlasts the site's KillOnBadExit and WaitTime.
	flag := filepath.Join(t.TempDir(), "flag")
	j = start("--keep-going", "sh", "-c", `echo ready $GORUN_RANK $PPID; until [ -e $0 ]; do sleep 0.05; done; sleep 1.5; echo $SLURMD_NODENAME`, flag)
	require.NoError(t, syscall.Kill(j.pid(3), syscall.SIGKILL))
	write(t, flag, "")
	j.ends(1).lastSays("lost host b: the agent was killed")
	assert.Equal(t, []string{"a", "a"}, j.stdout.lines()[4:])

	// Ranks get the time that Slurm gives them to act on a signal.
	j = start("sh", "-c", `trap 'trap "" TERM; sleep 0.3; echo saved; exit 0' TERM; echo ready; while :; do sleep 0.05; done`)
	slurm("scancel --signal=TERM")
	j.ends(0)
	assert.Equal(t, 4, strings.Count(j.stdout.String(), "saved"), "%s", &j.stderr)

	j = start(wrapped()...)
	slurm("scancel")
	assert.NotZero(t, j.status())
}
