package netns_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestHostsAreSeparate(t *testing.T) {
	c := netns.Start(t, "a", "b")
	a, b := c.Hosts[0], c.Hosts[1]
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
	require.NoError(t, b.Hide(dir))

	for host, want := range map[*netns.Host]string{a: "a\nfile\n", b: "b\n"} {
		cmd := host.Command("sh", "-c", "uname -n; ls")
		cmd.Dir = dir
		assert.Equal(t, want, output(t, cmd))
	}
	assert.Equal(t, "b\n"+b.Home+"\neth0\nlo\n", output(t, a.Command(c.Rsh, "-x", "me@b", "uname -n;", "pwd; ls /sys/class/net")))

	var exit *exec.ExitError
	require.ErrorAs(t, exec.Command(c.Rsh, "c", "true").Run(), &exit)
	assert.Equal(t, 255, exit.ExitCode())
}

func TestHostsHaveTheirOwnSystemVMemory(t *testing.T) {
	c := netns.Start(t, "a", "b")
	a, b := c.Hosts[0], c.Hosts[1]
	require.NoError(t, a.Run("ipcmk", "--shmem", "12345"))
	const segments = "/proc/sysvipc/shm"
	assert.Contains(t, output(t, b.Command(c.Rsh, "a", "cat", segments)), " 12345 ")
	assert.NotContains(t, output(t, a.Command(c.Rsh, "b", "cat", segments)), " 12345 ")
	assert.NotContains(t, output(t, b.Command("cat", segments)), " 12345 ")
}

func TestLoopbackDropsTheEnvironment(t *testing.T) {
	t.Setenv("LEFT_BEHIND", "1")
	assert.Equal(t, "far\n", output(t, exec.Command(netns.Loopback(t), "far", `echo "${PWD##*/}$LEFT_BEHIND"`)))
}
