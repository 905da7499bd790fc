//go:build linux

package launch_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// inputOf returns a file of the given kind from which text can be read.
func inputOf(t *testing.T, kind, text string) *os.File {
	t.Helper()
	if kind == "file" {
		f, err := os.Open(write(t, filepath.Join(t.TempDir(), "input"), text))
		require.NoError(t, err)
		t.Cleanup(func() { f.Close() })
		return f
	}
	var fds [2]int
	var err error
	if kind == "socket" {
		fds, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	} else {
		err = unix.Pipe2(fds[:], unix.O_CLOEXEC)
	}
	require.NoError(t, err)
	r, w := os.NewFile(uintptr(fds[0]), kind), os.NewFile(uintptr(fds[1]), kind)
	t.Cleanup(func() { r.Close() })
	go func() {
		defer w.Close()
		_, _ = w.WriteString(text) // the reader finds out
	}()
	return r
}

func TestInputThatNoRankReadsIsLeft(t *testing.T) {
	t.Parallel()
	data := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	rsh := netns.Loopback(t)
	for _, host := range []string{"localhost", "far"} {
		for _, kind := range []string{"pipe", "file", "socket"} {
			t.Run(host+" "+kind, func(t *testing.T) {
				t.Parallel()
				input := inputOf(t, kind, "one\ntwo\n"+string(data))
				run := func(status int, script string) string {
					j := launch(t, "-H", host+":2", "--rsh", rsh, "sh", "-c", `[ $GORUN_RANK = 1 ] || { `+script+`; }`)
					j.Stdin = input
					return j.ends(status).stdout.String()
				}
				run(0, "sleep 0.1")
				require.Equal(t, "one\n", run(0, `read -r x; echo $x`))
				require.Equal(t, "two\n", run(3, `read -r x; echo $x; exit 3`))
				const part = 2_500_001
				require.True(t, run(0, fmt.Sprint("head -c ", part)) == string(data[:part]))
				require.True(t, run(0, "cat") == string(data[part:]))
				rest, err := io.ReadAll(input)
				require.NoError(t, err)
				assert.Zero(t, len(rest))
			})
		}
	}
}

func TestInputGoesToTheChosenRank(t *testing.T) {
	t.Parallel()
	rsh := netns.Loopback(t)
	for choice, want := range map[string][]string{"0": {"[0] text"}, "1": {"[1] text"}, "3": {"[3] text"}, "none": nil} {
		input := inputOf(t, "pipe", "text\n")
		j := launch(t, "-H", "localhost:2,far:2", "--rsh", rsh, "-l", "--stdin", choice, "cat")
		j.Stdin = input
		j.ends(0).prints(want...)
		rest, err := io.ReadAll(input)
		require.NoError(t, err)
		assert.Equal(t, want == nil, string(rest) == "text\n", choice)
	}
	launch(t, "-n", "2", "--stdin", "2", "echo", "started").ends(2).prints().lastSays("--stdin 2")
}

func TestRanksInheritNoMoreAndNoLessThanAnyCommand(t *testing.T) {
	t.Parallel()
	const script = `"$@" ls /proc/self/fd 3</dev/null 5</dev/null | sort -u; "$@" cat /dev/fd/3 3<<END | sort -u
three
END`
	want := command(t, "sh", "-c", script, "sh").ends(0).stdout.lines()
	command(t, "sh", "-c", script, "sh", gorun, "-n", "2").ends(0).prints(want...)
	// Whichever descriptor gorun has opened last, the next one is inherited.
	gaps := launch(t, "-H", "127.0.0.1:2,127.0.0.2:2", "sh", "-c", `readlink /proc/$$/fd/* | grep -c /dev/zero`)
	zero, err := os.Open("/dev/zero")
	require.NoError(t, err)
	defer zero.Close()
	gaps.ExtraFiles = slices.Repeat([]*os.File{nil, zero}, 30)
	gaps.ends(0).prints("30", "30", "30", "30")
	// On a terminal, nohup leaves this for standard input.
	command(t, "sh", "-c", `"$0" -n 1 cat 0>/dev/null`, gorun).ends(0).prints()
}

// typedAt starts a job as the session of a new terminal, and returns the keyboard. What the terminal shows goes to j.stdout.
func (j *job) typedAt() io.Writer {
	j.t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		testenv.Missing(j.t, "a pseudo-terminal", "mount devpts")
	}
	j.t.Cleanup(func() { master.Close() })
	require.NoError(j.t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	require.NoError(j.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(j.t, err)
	defer terminal.Close()
	j.Stdin, j.Stdout, j.Stderr, j.SysProcAttr = terminal, terminal, terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	j.start()
	go func() { _, _ = io.Copy(&j.stdout, master) }() // it ends with an error
	return master
}

func TestAJobReadsItsTerminalOnlyInTheForeground(t *testing.T) {
	t.Parallel()
	j := command(t, "sh", "-mc", `"$0" -n 1 sh -c 'printf "name? "; sed -u "s/^/rank got /"' : true &
until [ -e "$TMPDIR/typed" ]; do sleep 0.02; done
sleep 0.2; read -r x; echo "shell got $x"; fg >/dev/null`, gorun)
	keyboard := j.typedAt()
	j.sees(&j.stdout, "name? ", 1)
	fmt.Fprintln(keyboard, "a")
	write(t, j.tmp+"/typed", "")
	j.sees(&j.stdout, "shell got a", 1)
	fmt.Fprint(keyboard, "b\nc\n\x04")
	j.sees(&j.stdout, "rank got b\r\nrank got c", 1).ends(0)
}
