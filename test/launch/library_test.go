//go:build linux

package launch_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ringOfFive is what the ring prints on five ranks.
var ringOfFive = []string{"0 got [4]", "1 got [0]", "2 got [1]", "3 got [2]", "4 got [3]"}

func TestWorkersExecuteAppends(t *testing.T) {
	t.Parallel()
	j := launch(t, "-H", "127.0.0.1:3,127.0.0.2:2", "--dpu=local", "--stats", ring).ends(0).prints(ringOfFive...)
	assert.Regexp(t, `(?s)worker on 127.0.0.1\n.* append +2 +16\n.*worker on 127.0.0.2\n.* tcp +append +1 +8\n`, j.stderr.String())
}

func TestTheCulpritIsNamedAmongItsVictims(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		launch(ring, "fail").ends(1).lastSays("rank 1 on host").lastSays("failed: out of luck")
		launch(ring, "misuse").ends(1).lastSays("gorun: rank 1 on host").lastSays("root 99")
		for _, flag := range []string{"--btl=^sm", "--keep-going"} {
			j := launch(flag, ring, "spin").ready(3)
			require.NoError(t, syscall.Kill(j.pid(2), syscall.SIGKILL))
			j.ends(137).lastSays("rank 2 on host")
		}
		for process, says := range map[string]string{"gorun dpu-worker": "the DPU worker", "gorun agent": "lost host"} {
			j := launch("--dpu=local", ring, "spin").ready(3)
			require.NoError(t, syscall.Kill(j.find(process), syscall.SIGKILL))
			assert.NotZero(t, j.status())
			j.lastSays(says)
		}
		launch(ring, "spin").ready(3).signal(syscall.SIGKILL).ends(-1)
	})
}

func TestTimeoutShowsADeadlock(t *testing.T) {
	t.Parallel()
	j := launch(t, "-n", "2", "--timeout", "2s", ring, "deadlock").ends(124)
	assert.Regexp(t, `(?s)rank 0 on host localhost, pid \d+:\n.*tag 42.*rank 1 on host localhost, pid \d+:\n.*tag 42`, j.stderr.String())
}
