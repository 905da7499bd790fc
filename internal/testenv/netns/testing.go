package netns

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

// Start makes a cluster that lasts as long as the test, or skips the test if the machine cannot.
func Start(t testing.TB, names ...string) *Cluster {
	t.Helper()
	testenv.Root(t)
	testenv.Program(t, "ip", "iproute2")
	testenv.Program(t, "nsenter", "util-linux")
	if exec.Command("unshare", append(strings.Fields(namespaces), "true")...).Run() != nil {
		testenv.Missing(t, "the right to make namespaces", "run the container with --privileged")
	}
	c, err := New(names...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// Loopback returns the path of a stand-in for ssh that needs no root and no
// namespaces: every host is this machine, with a home directory of its own.
// Under gorun, ranks on different hosts then talk over TCP.
func Loopback(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "rsh")
	script := rshPrologue + "home=" + quote(dir) + `/home/$host
mkdir -p "$home"
exec ` + rshLogin
	if err := writeScript(path, script); err != nil {
		t.Fatal(err)
	}
	return path
}
