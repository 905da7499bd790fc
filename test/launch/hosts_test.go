//go:build linux

package launch_test

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// uneven is what the probe's "where" prints for 3+1+1 ranks on hosts a, b and c.
var uneven = []string{"0/5 0/3 a true", "1/5 1/3 a true", "2/5 2/3 a true", "3/5 0/1 b true", "4/5 0/1 c true"}

const awkward = "it's \"$HOME\" `id` \\ * ; é \xff\n"

func TestHostsWithoutRoot(t *testing.T) {
	t.Parallel()
	launch(t, "-H", "a:3,b,me@c", "--rsh", netns.Loopback(t), probe, "join", "where", "finish").ends(0).prints(uneven...)
	launch(t, "-H", "127.0.0.1,127.0.0.2", probe, "join", "where", "finish").ends(0).prints("0/2 0/1 127.0.0.1 true", "1/2 0/1 127.0.0.2 true")
}

func TestABareNameInAFileHasAllItsCores(t *testing.T) {
	t.Parallel()
	file := write(t, filepath.Join(t.TempDir(), "hosts"), "a\nb slots=1 dpu=off\n")
	launch(t, "-f", file, "--rsh", netns.Loopback(t), "sh", "-c", `echo "dpu=$GORUN_DPU"`).
		ends(0).prints(append(slices.Repeat([]string{"dpu="}, proc.CPUs()), "dpu=off")...)
}

// checkText checks that arguments, variables and the directory reach host b unchanged.
func checkText(t *testing.T, launch func(args ...string) *job) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), awkward)
	require.NoError(t, os.Mkdir(dir, 0o700))
	j := launch("-H", "b", "-x", "A="+awkward, "-x", "B", "--wdir", dir,
		"sh", "-c", `printf '%s|' "$0" "$1" "$A" "$B" "$GORUN_C" "$D" "$PWD"`, awkward, "").
		with("B="+awkward, "GORUN_C="+awkward, "D=stays here").ends(0)
	assert.Equal(t, strings.Join([]string{awkward, "", awkward, awkward, awkward, "", dir, ""}, "|"), j.stdout.String())
}

func TestTextArrivesAsGiven(t *testing.T) {
	t.Parallel()
	rsh := netns.Loopback(t)
	checkText(t, func(args ...string) *job { return launch(t, append([]string{"--rsh", rsh}, args...)...) })
}

func TestUnreachableHosts(t *testing.T) {
	t.Parallel()
	rsh := write(t, filepath.Join(t.TempDir(), "rsh"), `#!/bin/sh
case $1 in
down) echo "No route to host" >&2; exit 255 ;;
mute) exec sleep 60 ;;
esac
printf 'Welcome to %s' "$1"
exec "$2"`)
	launch(t, "--rsh", rsh, "-H", "up,down", "echo", "started").ends(1).prints().lastSays("cannot start on host down: No route to host")
	launch(t, "--rsh", rsh, "-H", "mute", "true").with("GORUN_LINK_TIMEOUT=200ms").ends(1).lastSays("host mute: no answer for 400ms")
	launch(t, "--rsh", rsh, "-H", "mute", "--timeout", "0.2", "true").ends(124).lastSays("host mute")
	launch(t, "--rsh", rsh, "-H", "up,down", "-n", "1", "echo", "started").ends(0).prints("started")
	launch(t, "--rsh", "/no/such/ssh", "-H", "up", "true").ends(1).lastSays("/no/such/ssh")
}

func TestSilenceIsNoticedButComputingIsNot(t *testing.T) {
	t.Parallel()
	rsh := netns.Loopback(t)
	t.Run("computing", func(t *testing.T) {
		t.Parallel()
		launch(t, "--rsh", rsh, "-H", "far", "sleep", "3").with("GORUN_LINK_TIMEOUT=1s").ends(0)
	})
	t.Run("silent gorun", func(t *testing.T) {
		t.Parallel()
		j := launch(t, "--rsh", rsh, "-H", "far", probe, "ready", "sleep").with("GORUN_LINK_TIMEOUT=1s").ready(1).signal(syscall.SIGSTOP)
		assert.True(t, within(patience, func() bool { return len(j.processes()) == 1 }), "the host cleans up by itself")
		j.signal(syscall.SIGCONT).ends(1)
	})
}

func TestAnotherArchitecture(t *testing.T) {
	t.Parallel()
	arch, machine := "arm64", "aarch64"
	if runtime.GOARCH == arch {
		arch, machine = "amd64", "x86_64"
	}
	dir := t.TempDir()
	write(t, filepath.Join(dir, "uname"), "#!/bin/sh\necho Linux "+machine+"\n")
	rsh := write(t, filepath.Join(dir, "rsh"), "#!/bin/sh\nPATH="+dir+":$PATH exec \"$2\"\n")

	j := launch(t, "--rsh", rsh, "-H", "far", "true")
	j.Dir = dir // where there is no source of gorun to build
	j.ends(1).lastSays("host far: cannot build github.com/gorun-hpc/mpi/cmd/gorun for linux/" + arch)

	// A user namespace has its own table of interpreters, so the machine's stays as it is.
	qemu := testenv.Program(t, "qemu-"+machine+"-static", "qemu-user-static")
	elfMachine := map[string]string{"arm64": `\xb7`, "amd64": `\x3e`}[arch]
	emulate := `mount -t binfmt_misc none /proc/sys/fs/binfmt_misc &&
		printf %s ':foreign:M:18:` + elfMachine + `\x00::` + qemu + `:F' >/proc/sys/fs/binfmt_misc/register && exec "$0"`
	words := []string{"unshare", "--user", "--map-root-user", "--mount", "sh", "-c", emulate}
	if command(t, append(words, "true")...).status() != 0 {
		testenv.Missing(t, "binfmt_misc in a user namespace", "run on Linux 6.7 or later")
	}
	write(t, filepath.Join(dir, "emulate"), emulate)
	write(t, rsh, "#!/bin/sh\nPATH="+dir+":$PATH exec unshare --user --map-root-user --mount sh -c \"$(cat "+dir+"/emulate)\" \"$2\"\n")
	launch(t, "--rsh", rsh, "-H", "localhost,far", "./testdata/probe", "join", "arch", "finish").ends(0).prints(runtime.GOARCH, arch)
	launch(t, "--rsh", rsh, "-H", "far", probe).ends(126).lastSays("is built for linux/" + runtime.GOARCH)
}

func TestHostsNeedNoSharedFiles(t *testing.T) {
	t.Parallel()
	c := netns.Start(t, "a", "b", "c")
	dir := t.TempDir()
	for _, h := range c.Hosts {
		require.NoError(t, h.Hide(dir))
	}
	script := filepath.Join(dir, "script")
	run := func(word string) os.FileInfo {
		write(t, script, "#!/bin/sh\necho "+word+" $(uname -n) $PWD\n")
		j := launch(t, "--rsh", c.Rsh, "-H", "b", script).with("GORUN_CACHE=")
		j.Dir = filepath.Join(dir, "sub")
		require.NoError(t, os.MkdirAll(j.Dir, 0o700))
		j.ends(0).prints(word + " b " + c.Hosts[1].Home).lastSays("warning: cannot enter " + j.Dir)
		copies, _ := filepath.Glob(c.Hosts[1].Home + "/.cache/gorun/*/gorun")
		require.Len(t, copies, 1)
		info, err := os.Stat(copies[0])
		require.NoError(t, err)
		return info
	}
	assert.True(t, os.SameFile(run("old"), run("new")), "gorun is sent once, and a changed program again")

	for _, h := range c.Hosts {
		require.NoError(t, h.Hide(bin))
	}
	launch(t, "--rsh", c.Rsh, "-H", "a:3,b,c", probe, "join", "where", "finish").with("GORUN_CACHE=").ends(0).prints(uneven...)
	launch(t, "--rsh", c.Rsh, "-H", "a,typo", "true").with("GORUN_CACHE=").ends(1).lastSays("host typo")
}

func TestRealSSH(t *testing.T) {
	t.Parallel()
	c := netns.Start(t, "a", "b", "c")
	ssh := strings.Join(c.SSH(t), " ")
	onA := func(args ...string) *job {
		return command(t, slices.Concat(c.Hosts[0].Enter(), []string{gorun, "--rsh", ssh}, args)...)
	}
	onA("-H", "a:3,b,root@c", probe, "join", "where", "finish").with("GORUN_CACHE=").ends(0).prints(uneven...)
	checkText(t, onA)
	checkLibrary(t, func(words ...string) *job { return onA(append([]string{"-H", "a:3,b,c"}, words...)...) }, bin)

	// sshd does not pass TMPDIR on, so -x must mark the remote processes as the job's.
	waiting := append([]string{"-x", "TMPDIR", "-H", "a,b,c"}, wrapped()...)
	onA(waiting...).ready(3).signal(syscall.SIGKILL).ends(-1)

	j := onA(waiting...)
	j.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, syscall.Kill(-j.ready(3).Process.Pid, syscall.SIGINT), "as Ctrl-C does")
	j.ends(130).lastSays("SIGINT")

	j = onA(waiting...).with("GORUN_LINK_TIMEOUT=2s").ready(3)
	require.NoError(t, c.Cut(c.Hosts[2]))
	j.ends(1).lastSays("lost host c: no answer for 4s")
}
