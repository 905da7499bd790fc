package output

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

func TestStepsOfProgressBars(t *testing.T) {
	long := strings.Repeat("x", maxStep+1)
	for name, c := range map[string]struct {
		// Each write starts with its rank. A pause follows it, unless it ends in "+".
		writes []string
		tags   bool
		want   string
	}{
		"return first":       {[]string{"0\r1/3", "0\r2/3"}, false, "\r1/3\r2/3"},
		"return last":        {[]string{"01/3\r", "02/3\r"}, false, "1/3\r2/3\r"},
		"a step in pieces":   {[]string{"0\r", "01/3", "0 ok"}, false, "\r1/3 ok"},
		"no bar":             {[]string{"0\r1/1\nwait", "1b\n"}, false, "\r1/1\nb\n"},
		"a line between":     {[]string{"0\r1/3", "1b\n", "0\r2/3", "0\n"}, false, "\r1/3\nb\n\r2/3\n"},
		"a step goes on":     {[]string{"0\r1/3\r2/", "1b\n", "03", "1c\n", "0 ok\n"}, false, "\r1/3\r2/\nb\n2/3\nc\n2/3 ok\n"},
		"two bars":           {[]string{"0\ra1", "1\rb1", "0\ra2", "1\n", "0\n"}, false, "\ra1\n\rb1\n\ra2\n"},
		"a split CRLF":       {[]string{"0a\r", "1b\r\n", "0\nc\r\n"}, false, "a\r\nb\r\nc\r\n"},
		"split by a read":    {[]string{"0a\rb+", "1c\n+", "0d\n"}, false, "c\na\rbd\n"},
		"too long for a bar": {[]string{"0\r+", "0" + long, "1b\n", "0\n"}, false, "b\n\r" + long + "\n"},
		"tagged steps":       {[]string{"0\r1/3", "0\r", "02/3\r3/3\n"}, true, "0:\r0:1/3\r0:2/3\r0:3/3\n"},
		"tagged CRLF":        {[]string{"0a\r\n\r\nb\r", "0\n"}, true, "0:a\r\n0:\r\n0:b\r\n"},
		"tagged bars":        {[]string{"0a1\r", "1\rb", "0a2\r", "11\n"}, true, "0:a1\r\n1:\r1:b\n0:a2\r\n1:b1\n"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var out strings.Builder
				s := &sink{w: &out, tasks: pool.NewInbox[func()](), held: newHeld(defaultLimits), steps: steps{}}
				for _, write := range c.writes {
					src := Source{Rank: int(write[0] - '0')}
					if c.tags {
						src.Tag = write[:1] + ":"
					}
					data, hurried := strings.CutSuffix(write[1:], "+")
					s.add(src, []byte(data))
					if hurried {
						continue
					}
					time.Sleep(stepDelay)
					synctest.Wait()
					paused := false
					s.tasks.Add(func() { paused = true })
					for !paused {
						task, _ := s.tasks.Take(t.Context())
						task()
					}
				}
				assert.Equal(t, c.want, out.String())
			})
		})
	}
}
