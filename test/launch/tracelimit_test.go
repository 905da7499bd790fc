//go:build linux

package launch_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestATraceStopsAtItsLimit(t *testing.T) {
	t.Parallel()
	const limit, notice = "GORUN_TRACE_LIMIT=1MiB", "the trace is full"
	check := func(path string) *timeline {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.InDelta(t, 7<<17, info.Size(), 1<<17)
		l := readTrace(t, path)
		assert.Contains(t, l.markers(), notice)
		return l
	}
	path := filepath.Join(t.TempDir(), "trace.json")
	j := launch(t, "-n", "2", "--trace", path, ring, "spin").with(limit).ready(2)
	j.sees(&j.stderr, "GORUN_TRACE_LIMIT", 1).signal(syscall.SIGTERM).ends(143)
	assert.Equal(t, 1, strings.Count(j.stderr.String(), notice))
	assert.Contains(t, check(path).nests().markers(), "SIGTERM", "how the ranks ended is still told")

	j = command(t, ring, "spin").with(limit, "GORUN_TRACE="+path).ready(1)
	j.sees(&j.stderr, notice, 1).signal(syscall.SIGKILL).ends(-1)
	check(path)

	launch(t, "--trace", path, ring).with("GORUN_TRACE_LIMIT=0").ends(1).lastSays("at least 1MiB")
}

// markers lists their names.
func (l *timeline) markers() string {
	var names []string
	for _, e := range l.TraceEvents {
		if e.Ph == "i" {
			names = append(names, e.Name)
		}
	}
	return strings.Join(names, "\n")
}
