//go:build linux

package launch_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// noisyLogin leaves two writers behind, until their output closes: one floods it with all kinds of bytes, and one prints
// words without a newline. dd makes the output non-blocking for all who share it. Hiding sha256sum has gorun sent over
// the connection.
const noisyLogin = `printf 'Welcome'
dd oflag=nonblock count=0 2>/dev/null
(trap 'exit' PIPE; while head -c 100000 /dev/urandom 2>/dev/null; [ $? -le 1 ]; do :; done) &
(while printf 'quota: 80%% used' 2>/dev/null; sleep 0.01; do :; done) &
{ echo 'sha256sum() { :; }'; exec cat; } | sh
`

// checkNoisyLogin has a rank copy a megabyte from its input to its output.
func checkNoisyLogin(t *testing.T, j *job) {
	t.Helper()
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	j.Stdin = bytes.NewReader(data)
	j.with("GORUN_CACHE=" + t.TempDir()).ends(0)
	assert.True(t, j.stdout.String() == string(data), "the output differs")
	assert.Empty(t, j.stderr.String())
}

func TestALoginScriptsOutputIsSkipped(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	checkNoisyLogin(t, launch(t, "--rsh", "sh "+write(t, filepath.Join(dir, "noisy"), noisyLogin), "-H", "far", "cat"))

	// The end of the agent, or of the script, is noticed although the output stays open.
	rsh := "sh " + write(t, filepath.Join(dir, "holds"), "(while printf .; do sleep 0.05; done) & exec sh")
	j := launch(t, "--rsh", rsh, "-H", "far", probe, "ready", "sleep").with("GORUN_LINK_TIMEOUT=1h").ready(1)
	require.NoError(t, syscall.Kill(j.find("gorun agent"), syscall.SIGKILL))
	j.ends(1).lastSays("the agent was killed")
	launch(t, "--rsh", rsh, "-H", "far", "true").with("GORUN_LINK_TIMEOUT=1h", "GORUN_CACHE=/dev/null/it's").
		ends(1).lastSays("host far: cannot store and run programs in /dev/null/it's")
}

func TestAnRshMustPassItsInputOn(t *testing.T) {
	t.Parallel()
	for _, script := range []string{`exec "$2" </dev/null`, `echo Welcome; echo Defaulted container >&2; "$2" </dev/null`} {
		launch(t, "--rsh", "sh "+write(t, filepath.Join(t.TempDir(), "rsh"), script), "-H", "far", "true").
			ends(1).lastSays("must pass its standard input on")
	}
}

func TestLoginsThroughSSHD(t *testing.T) {
	t.Parallel()
	c := netns.Start(t, "a", "b", "noisy")
	a, b, dir := c.Hosts[0], c.Hosts[1], t.TempDir()
	write(t, filepath.Join(b.Home, "login"), "exec sh")
	write(t, filepath.Join(c.Hosts[2].Home, "login"), noisyLogin)
	ssh := c.SSH(t, "-p", "2222", "-o", `ForceCommand=exec sh "$HOME/login"`)
	onA := func(t *testing.T, host string, args ...string) *job {
		file := write(t, filepath.Join(t.TempDir(), "hosts"), host+" port=2222 slots=1\n")
		return command(t, slices.Concat(a.Enter(), []string{gorun, "-f", file}, args)...)
	}

	t.Run("noise", func(t *testing.T) { checkNoisyLogin(t, onA(t, "noisy", "--rsh", strings.Join(ssh, " "), "cat")) })

	t.Run("workers that come up late", func(t *testing.T) {
		extra := strings.Join(ssh[1:], " ")
		onA(t, "nameless", "true").with("OMPI_MCA_plm_rsh_args=" + extra).ends(1).lastSays("Could not resolve")
		names, err := a.Command("cat", "/etc/hosts").Output()
		require.NoError(t, err)
		resolve := func(line string) {
			require.NoError(t, a.Run("cp", write(t, filepath.Join(dir, "names"), string(names)+line), "/etc/hosts"))
		}
		resolve("127.0.0.1 deaf\n")
		extra += " -o ConnectionAttempts=1"
		nameless := onA(t, "nameless", "uname", "-n").with("OMPI_MCA_plm_rsh_args=" + extra).start()
		deaf := onA(t, "deaf", "uname", "-n").with("HYDRA_LAUNCH_EXTRA_ARGS=" + extra).start()
		nameless.sees(&nameless.stderr, "Could not resolve", 1)
		deaf.sees(&deaf.stderr, "Connection refused", 1)
		resolve(fmt.Sprintln(b.Addr, "nameless deaf"))
		nameless.ends(0).prints("b")
		deaf.ends(0).prints("b")
		onA(t, "nobody-at-all@b", "true").with("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=" + extra).ends(1).lastSays("Permission denied")
	})

	t.Run("a home without exec permission", func(t *testing.T) {
		tmp := t.TempDir()
		script := write(t, filepath.Join(t.TempDir(), "script"), "#!/bin/sh\necho \"$0\"\n")
		require.NoError(t, b.Hide(filepath.Dir(script)))
		for _, h := range []*netns.Host{a, b} {
			require.NoError(t, h.Run("mount", "-t", "tmpfs", "-o", "noexec", "tmpfs", h.Home))
		}
		j := command(t, slices.Concat(a.Enter(), []string{gorun, "--rsh", c.Rsh, "-H", "b", script})...).with("GORUN_CACHE=", "TMPDIR="+tmp).ends(0)
		assert.Contains(t, j.stdout.String(), fmt.Sprintf("%s/gorun-%d/", tmp, os.Geteuid()))

		goCache, err := a.Command("go", "env", "GOCACHE").Output()
		require.NoError(t, err)
		source := write(t, filepath.Join(dir, "main.go"), "package main\nfunc main() { println(`built`) }\n")
		command(t, slices.Concat(a.Enter(), []string{gorun, "-n", "1", source})...).
			with("GORUN_CACHE=", "XDG_CACHE_HOME="+a.Home, "GOCACHE="+strings.TrimSpace(string(goCache))).ends(0).lastSays("built")
		command(t, slices.Concat(a.Enter(), []string{gorun, source})...).with("GORUN_CACHE=" + a.Home).ends(1).lastSays("programs cannot run in " + a.Home)
	})
}
