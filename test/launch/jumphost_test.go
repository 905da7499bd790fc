//go:build linux

package launch_test

import (
	"fmt"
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

// jumpScript is an ssh that reaches host b, under any name that starts with "node", through the sshd of host jump. It
// logs each name. The format's arguments are the log and the real command.
const jumpScript = `#!/bin/sh
echo "$1" >>%[1]s
target=b user=root command=$2
case $1 in
typo) target=typo ;;
nokey) user=nobody-at-all ;;
nocommand) command=/no/such/shell ;;
esac
exec %[2]s -o "ProxyCommand=%[2]s -W %%h:%%p $user@jump" "$target" "$command"
`

func TestABusyJumpHost(t *testing.T) {
	t.Parallel()
	c := netns.Start(t, "a", "jump", "b")
	ssh := strings.Join(c.SSH(t, "-o", "MaxStartups=2"), " ")
	// run returns the job, and a function that lists the hosts for which it has started ssh.
	run := func(args ...string) (*job, func() []string) {
		dir := t.TempDir()
		log := filepath.Join(dir, "log")
		rsh := write(t, filepath.Join(dir, "rsh"), fmt.Sprintf(jumpScript, log, ssh))
		return command(t, slices.Concat(c.Hosts[0].Enter(), []string{gorun, "--rsh", rsh}, args)...), func() []string {
			text, err := os.ReadFile(log)
			require.NoError(t, err)
			return strings.Fields(string(text))
		}
	}

	var hosts, ranks []string
	for i := range 10 {
		hosts, ranks = append(hosts, fmt.Sprint("node", i)), append(ranks, fmt.Sprint(i))
	}
	j, logins := run("--dpu", "off", "-H", strings.Join(hosts, ","), "sh", "-c", "echo $GORUN_RANK")
	j.ends(0).prints(ranks...)
	t.Log(logins())
	assert.Greater(t, len(logins()), len(hosts), "some were refused")

	for host, cause := range map[string]string{"typo": "stdio forwarding failed", "nokey": "Permission denied", "nocommand": "/no/such/shell"} {
		j, logins := run("-H", host, "true")
		j.ends(1).lastSays(cause)
		assert.Equal(t, []string{host}, logins())
	}
}

func TestCtrlCNamesAHostThatHoldsUpTheQueue(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rsh := write(t, filepath.Join(dir, "rsh"), "#!/bin/sh\n: >"+dir+"/\"$1\"\nexec sleep 60\n")
	var hosts []string
	for i := range 200 {
		hosts = append(hosts, fmt.Sprint("node", i))
	}
	j := launch(t, "--rsh", rsh, "-H", strings.Join(hosts, ","), "true").start()
	started := func() []string {
		names, _ := filepath.Glob(dir + "/node*")
		return names
	}
	require.True(t, within(patience, func() bool { return len(started()) >= 32 }))
	j.signal(syscall.SIGINT).ends(130).lastSays("while setting up host")
	assert.Len(t, started(), 32)
	words := strings.Fields(j.stderr.String())
	assert.FileExists(t, filepath.Join(dir, words[len(words)-1]))
}
