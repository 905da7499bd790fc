//go:build linux

package launch_test

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQuitNamesOperationPeerTagAndCallSite(t *testing.T) {
	t.Parallel()
	const ranks = 6
	j := launch(t, "-n", strconv.Itoa(ranks), faults(), "stuck").ready(ranks)
	// A rank may still be on its way into its call.
	var report string
	for asked := 1; strings.Count(report, "  waits") < ranks || !strings.Contains(report, "has not received: 1048576"); asked++ {
		require.Less(t, asked, 200, "the last report:\n%s", report)
		j.signal(syscall.SIGQUIT).sees(&j.stderr, "rank 5 on host", asked)
		report = j.stderr.String()
		report = report[strings.LastIndex(report, "rank 0 on host"):]
	}
	j.signal(syscall.SIGTERM).ends(143)
	t.Log(report)

	text, err := os.ReadFile("testdata/faults/exercise.go")
	require.NoError(t, err)
	source := strings.Split(string(text), "\n")
	waits := regexp.MustCompile(`waits in \S+\.(\w+) at \S+/exercise.go:(\d+) for: (.*)`).FindAllStringSubmatch(report, -1)
	require.Len(t, waits, ranks, report)
	for rank, want := range [ranks]struct{ call, what string }{
		{"Recv", "receive from rank 1 with tag 7 on the world"},
		{"Send", "send of 1048576 bytes to rank 0 with tag 8 on the world"},
		{"Allreduce", `rank \d`},
		{"Lock", "rank 0"},
		{"WaitAppended", "append"},
		{"Close", `rank \d`},
	} {
		line, _ := strconv.Atoi(waits[rank][2])
		assert.Equal(t, want.call, waits[rank][1])
		assert.Contains(t, source[line-1], "."+want.call+"(")
		assert.Regexp(t, want.what, waits[rank][3])
	}
	assert.Contains(t, report, "has not received: 1048576 bytes from rank 1 with tag 8 on the world")
}
