//go:build linux

package launch_test

import (
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLinesStayWhole(t *testing.T) {
	t.Parallel()
	const script = `r=$GORUN_RANK; yes $r$r$r$r$r$r | head -n 30000; head -c 3000000 /dev/zero | tr '\0' $r; echo; printf end$r`
	got := map[string]int{}
	for _, line := range launch(t, "-n", "3", "--tag-output", "sh", "-c", script).ends(0).stdout.lines() {
		got[line]++
	}
	require.Equal(t, 9, len(got))
	for _, r := range []string{"0", "1", "2"} {
		tag := "[" + r + "] "
		assert.Equal(t, []int{30000, 1, 1}, []int{got[tag+strings.Repeat(r, 6)], got[tag+strings.Repeat(r, 3000000)], got[tag+"end"+r]})
	}
}

func TestInputGoesToRankZeroUnchanged(t *testing.T) {
	t.Parallel()
	data := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	j := launch(t, "-n", "3", "cat")
	j.Stdin = strings.NewReader(string(data))
	assert.True(t, j.ends(0).stdout.String() == string(data))
}

func TestUnreadInputIsNotBuffered(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	defer w.Close()
	j := launch(t, "-n", "1", "sh", "-c", "echo ready; sleep 60")
	j.Stdin = r
	j.ready(1)
	require.NoError(t, w.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
	n, _ := w.Write(make([]byte, 16<<20))
	assert.Less(t, n, 4<<20)
	j.signal(syscall.SIGTERM).ends(143)
}

func TestOutputOfAWrappersChildIsKept(t *testing.T) {
	t.Parallel()
	launch(t, "-n", "1", "sh", "-c", "(sleep 0.05; echo late) & sleep 60 & setsid sleep 60 &").ends(0).prints("late")
}

func TestAClosedPipeEndsTheJob(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer w.Close()
	r.Close()
	j := launch(t, "-n", "2", "yes")
	j.Stdout = w
	assert.Empty(t, j.ends(141).stderr.String())
}

func TestAFullDiskIsAFailure(t *testing.T) {
	t.Parallel()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer full.Close()
	j := launch(t, "-n", "1", "echo", "result")
	j.Stdout = full
	j.ends(1).lastSays("no space left")
}

func TestAStalledReaderCannotDefeatTheTimeout(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	defer w.Close()
	j := launch(t, "-n", "2", "--timeout", "1s", "--grace", "0", "yes")
	j.Stdout = w
	j.ends(124).lastSays("timed out after 1s")
}
