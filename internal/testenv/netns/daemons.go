package netns

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/testenv"
)

// SSH starts a real sshd on every host, with throw-away keys, and returns the
// words of an ssh command that logs in to them from any host of the cluster.
// options are more arguments for sshd.
func (c *Cluster) SSH(t testing.TB, options ...string) []string {
	t.Helper()
	ssh, sshd := testenv.Program(t, "ssh", "openssh-client"), testenv.Program(t, "sshd", "openssh-server")
	dir := t.TempDir()
	key := filepath.Join(dir, "key")
	check(t, c.Hosts[0].Run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key))
	for _, h := range c.Hosts {
		// sshd insists on /run/sshd, which need not outlive the host.
		check(t, h.Run("sh", "-c", "mount -t tmpfs tmpfs /run && mkdir /run/sshd"))
		log := daemon(t, h.Command(sshd, append([]string{"-D", "-e", "-f", os.DevNull, "-h", key,
			"-o", "ListenAddress=" + h.Addr.String(), "-o", "AuthorizedKeysFile=" + key + ".pub", "-o", "SetEnv=HOME=" + h.Home,
			"-o", "StrictModes=no", "-o", "PidFile=none", "-o", "PasswordAuthentication=no", "-o", "KbdInteractiveAuthentication=no"},
			options...)...))
		await(t, log, func() bool { return strings.Contains(log(), "Server listening") })
	}
	return []string{ssh, "-F", os.DevNull, "-i", key, "-o", "IdentitiesOnly=yes", "-o", "KexAlgorithms=curve25519-sha256",
		"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=" + os.DevNull, "-o", "LogLevel=ERROR"}
}

// slurmConf's arguments are a directory, the controller's host, and a site's own lines.
const slurmConf = `ClusterName=test
SlurmctldHost=%[2]s
AuthType=auth/none
CredType=cred/none
SlurmUser=root
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
KillWait=2
BatchStartTimeout=1
StateSaveLocation=%[1]s/state
SlurmdSpoolDir=%[1]s/%%n
TmpFS=%[1]s/%%n
SlurmctldPidFile=%[1]s/slurmctld.pid
SlurmdPidFile=%[1]s/%%n.pid
%[3]s
PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE
`

// Slurm starts a real Slurm with a node of eight CPUs on every host, and returns
// the NAME=VALUE pair with which srun, on any host of the cluster, finds it.
func (c *Cluster) Slurm(t testing.TB) string {
	t.Helper()
	return c.SlurmAt(t, Site{Nodes: c.Hosts, Conf: "TaskPlugin=task/none\nNodeName=DEFAULT CPUs=8"})
}

// A Site is a configuration of Slurm.
type Site struct {
	// Nodes leaves out the login hosts.
	Nodes []*Host
	// Conf holds lines of slurm.conf, which precede the list of nodes. Gres is gres.conf.
	Conf, Gres string
}

// SlurmAt is like Slurm, for another configuration.
func (c *Cluster) SlurmAt(t testing.TB, site Site) string {
	t.Helper()
	controller, node := testenv.Program(t, "slurmctld", "slurmctld"), testenv.Program(t, "slurmd", "slurmd")
	testenv.Program(t, "srun", "slurm-client")
	// The names of Slurm's sockets must be short.
	dir := filepath.Join(c.dir, "slurm")
	var names []string
	for _, h := range site.Nodes {
		names = append(names, h.Name)
		check(t, os.MkdirAll(filepath.Join(dir, h.Name), 0o755))
	}
	conf := filepath.Join(dir, "slurm.conf")
	check(t, os.WriteFile(conf, fmt.Appendf(nil, slurmConf, dir, c.Hosts[0].Name, site.Conf+"\nNodeName="+strings.Join(names, ",")), 0o644))
	check(t, os.WriteFile(filepath.Join(dir, "gres.conf"), []byte(site.Gres), 0o644))
	check(t, os.WriteFile(filepath.Join(dir, "cgroup.conf"), []byte("CgroupPlugin=cgroup/v1\n"), 0o644))
	env := "SLURM_CONF=" + conf

	log := daemon(t, c.Hosts[0].Command("env", env, controller, "-D", "-i"))
	await(t, log, func() bool { return strings.Contains(log(), "Running as primary controller") })
	for _, h := range site.Nodes {
		daemon(t, h.Command("env", env, node, "-D"))
	}
	await(t, log, func() bool {
		states, _ := c.Hosts[0].Command("env", env, "sinfo", "--Node", "--noheader", "--format=%t").Output()
		return slices.Equal(strings.Fields(string(states)), slices.Repeat([]string{"idle"}, len(names)))
	})
	return env
}

// daemon runs cmd until the test ends, and returns a function that reads its output so far.
func daemon(t testing.TB, cmd *exec.Cmd) (log func() string) {
	t.Helper()
	f, err := os.CreateTemp(t.TempDir(), "log")
	check(t, err)
	defer f.Close()
	cmd.Stdout, cmd.Stderr = f, f
	cmd.SysProcAttr = proc.NewSession()
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	return func() string {
		text, _ := os.ReadFile(f.Name())
		return string(bytes.TrimSpace(text))
	}
}

// await waits for a daemon to become ready, which it has no way to announce.
func await(t testing.TB, log func() string, ready func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !ready(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("a daemon did not become ready:\n%s", log())
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
