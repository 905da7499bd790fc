//go:build linux

package launch_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

// confined prepares gorun, and so the whole job with its worker, under a restriction of testdata/faults.
func confined(t *testing.T, how string, args ...string) *job {
	t.Helper()
	return command(t, slices.Concat([]string{faults(), "confine", how, gorun, "--dpu=local"}, args)...)
}

func TestWindowsLargerThanDevShm(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	j := confined(t, "shm=64m", "-n", "2", faults(), "exercise", "40")
	j.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if err := j.Start(); err != nil {
		testenv.Missing(t, "a mount namespace: "+err.Error(), "run with CAP_SYS_ADMIN")
	}
	j.ends(0).oks(2)
}

func TestOneCPU(t *testing.T) {
	t.Parallel()
	for _, transports := range []string{"self,sm", "self,tcp"} {
		confined(t, "one-cpu", "-n", "4", "--btl", transports, faults(), "exercise").ends(0).oks(4)
	}
}

func TestSingleCopyDenied(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"auto", "get", "put"} {
		confined(t, "no-process-vm", "-n", "3", faults(), "exercise").with("GORUN_RENDEZVOUS=" + protocol).ends(0).oks(3)
	}
	// Only one side of each pair is denied.
	launch(t, "-n", "1", faults(), "exercise", ":", faults(), "confine", "no-process-vm", faults(), "exercise").ends(0).oks(2)
}

func TestSingleCopyDeniedInMidJob(t *testing.T) {
	t.Parallel()
	needSingleCopy(t)
	j := launch(t, "-n", "2", "--stats", faults(), "deny-later").with("GORUN_RENDEZVOUS=get").ends(0).oks(2)
	assert.Regexp(t, `sm +send +pipeline +2 `, j.stderr.String(), "each rank's first denied get falls back")
}

// Under Yama's scope 1 this passes only if the ranks name a tracer. Root would be let in anyway.
func TestSingleCopyNeedsNoPrivilege(t *testing.T) {
	t.Parallel()
	needSingleCopy(t)
	j := launch(t, "-n", "2", "--dpu=local", "--stats", faults(), "exercise").unprivileged().ends(0).oks(2)
	assert.Regexp(t, `sm +get +native +4 `, j.stderr.String())
}

// The Create window has prepared single copy by the time of the only large message.
func TestCrowdedRanksUseSingleCopyWithoutATrial(t *testing.T) {
	t.Parallel()
	needSingleCopy(t)
	j := confined(t, "one-cpu", "-n", "2", "--stats", faults(), "exercise").ends(0).oks(2)
	// Two messages between the ranks, and four large appends to the worker, which shares their CPU.
	assert.Regexp(t, `sm +send +get +6 `, j.stderr.String())
}

func needSingleCopy(t *testing.T) {
	t.Helper()
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	if strings.TrimSpace(string(scope)) > "1" {
		testenv.Missing(t, "single copy", "set kernel.yama.ptrace_scope to 0 or 1")
	}
}

// Two ranks are root in their containers, one has another id there, and one is in no container.
func TestNeighboursInNamespacesOfTheirOwn(t *testing.T) {
	t.Parallel()
	if out, err := exec.CommandContext(t.Context(), faults(), "confine", "namespaces=0", "true").CombinedOutput(); err != nil {
		testenv.Missing(t, "user and PID namespaces: "+string(out), "allow this user to create them")
	}
	as := func(user string) []string {
		return []string{faults(), "confine", "namespaces=" + user, faults(), "view-neighbours", ":"}
	}
	args := slices.Concat([]string{"-n", "1", "--btl", "self,sm", "--dpu=local"}, as("0"), as("0"), as("1234"), []string{faults(), "view-neighbours"})
	for _, protocol := range []string{"auto", "get"} {
		launch(t, args...).with("GORUN_RENDEZVOUS=" + protocol).ends(0).oks(4)
	}
}

func TestSharedMemoryDenied(t *testing.T) {
	t.Parallel()
	confined(t, "no-memfd", "-n", "3", faults(), "exercise").ends(0).oks(3)
	j := confined(t, "no-memfd", "-n", "3", "--btl", "self,sm", faults(), "exercise").ends(1).oks(0)
	assert.Contains(t, j.stderr.String(), "open transport sm: transport unavailable: memfd_create is not allowed")
}

func TestALowDescriptorLimit(t *testing.T) {
	// The limit is exactly what Init asks of a job of eight ranks.
	onEachPath(t, func(_ *testing.T, start starter) {
		start("-n", "8", faults(), "confine", "files=56", faults(), "exercise").with(twoThreads).ends(0).oks(8)
	})
}

func TestTooLowADescriptorLimit(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "4", "--keep-going", faults(), "confine", "files=24", faults(), "exercise").ends(1).oks(0)
	assert.Equal(t, 4, strings.Count(j.stderr.String(), "needs 44 open files per process, and the limit is 24"), "stderr:\n%s", &j.stderr)
	j = confined(t, "files=24", "-n", "8", faults(), "exercise")
	assert.NotZero(t, j.status())
	j.oks(0).lastSays("open files")
}

const nobody = 65534

// unprivileged has the job run as a user without rights or a home, if this process is not one already.
func (j *job) unprivileged() *job {
	if os.Geteuid() == 0 {
		require.NoError(j.t, os.Chmod(bin, 0o711))
		require.NoError(j.t, os.Chown(j.tmp, nobody, nobody))
		j.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	j.Dir = j.tmp
	return j.with("HOME=/nonexistent", "GORUN_CACHE="+filepath.Join(j.tmp, "cache"))
}

func TestAnUnprivilegedUser(t *testing.T) {
	onEachPath(t, func(_ *testing.T, start starter) {
		start("-n", "3", faults(), "exercise").unprivileged().ends(0).oks(3)
	})
}
