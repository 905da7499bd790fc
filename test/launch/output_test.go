//go:build linux

package launch_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A census counts the bytes of a stream.
type census struct{ zeros, others int }

func (c *census) Write(p []byte) (int, error) {
	zeros := bytes.Count(p, []byte{0})
	c.zeros, c.others = c.zeros+zeros, c.others+len(p)-zeros
	return len(p), nil
}

func TestLongLinesOfManyRanksTakeLittleMemory(t *testing.T) {
	t.Parallel()
	const ranks, length = 16, 8 << 20
	// Every line is unfinished until all ranks have written theirs.
	script := fmt.Sprintf(`head -c %d /dev/zero; echo ready >&2; while [ ! -e "$TMPDIR/go" ]; do sleep 0.05; done; echo`, length)
	j := launch(t, "-n", fmt.Sprint(ranks), "--dpu", "off", "sh", "-c", script)
	var out census
	j.Stdout = &out
	j.start().sees(&j.stderr, "ready", ranks)
	measured := 0
	for pid, line := range j.processes() {
		if strings.HasPrefix(line, "gorun") || strings.HasPrefix(line, gorun) {
			assert.Less(t, peakMemory(t, pid), 100<<20, line)
			measured++
		}
	}
	assert.GreaterOrEqual(t, measured, 2, "gorun and its agent")
	write(t, j.tmp+"/go", "")
	j.ends(0)
	require.Equal(t, ranks*length, out.zeros)
	assert.Equal(t, ranks, out.others, "no line is split")
}

func TestEachStepOfABarAppearsThroughAPipe(t *testing.T) {
	t.Parallel()
	// Each write waits until the test has seen the one before.
	const script = `after() { until [ -e "$TMPDIR/$1" ]; do sleep 0.01; done; }
if [ $GORUN_RANK = 0 ]; then printf '\r1/3'; after 0; printf '\r2/3'; after 3; printf '\r3/3\r\n'
else after 1; printf 'half\r'; after 2; printf '\nun'; after 4; echo finished; fi`
	j := launch(t, "-n", "2", "-l", "sh", "-c", script).start()
	for i, text := range []string{"1/3", "2/3", "half", "half", "3/3"} {
		j.sees(&j.stdout, text, 1)
		write(t, fmt.Sprint(j.tmp, "/", i), "")
	}
	assert.Equal(t, "[0] \r[0] 1/3\r[0] 2/3\n[1] half\r\n[0] \r[0] 3/3\r\n[1] unfinished\n", j.ends(0).stdout.String())
}
