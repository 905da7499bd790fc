package output

import (
	"bufio"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUnfinishedLinesNeverMix(t *testing.T) {
	var out strings.Builder
	s := &sink{w: &out, held: newHeld(defaultLimits), steps: steps{}}
	a, b := Source{Rank: 0, Tag: "[0] "}, Source{Rank: 1, Tag: "[1] "}
	s.add(a, []byte("one\ntw"))
	s.add(b, []byte("uno"))
	s.add(b, nil)
	s.add(a, []byte("o\n\nthree"))
	s.add(a, nil)
	assert.Equal(t, "[0] one\n[1] uno\n[0] two\n[0] \n[0] three", out.String())
}

func TestAnEndlessLineIsNotHeldForEver(t *testing.T) {
	var out strings.Builder
	s := &sink{w: &out, held: newHeld(defaultLimits), steps: steps{}}
	src := Source{Tag: "[0] "}
	s.add(src, make([]byte, defaultLimits.line+1))
	assert.Empty(t, s.held.lines)
	s.add(src, []byte("\n"))
	assert.Equal(t, len(src.Tag)+defaultLimits.line+2, out.Len())
}

func TestATerminalShowsPrompts(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	defer w.Close()
	s := newSink(w, true, nil)
	s.tasks.Add(func() { s.add(Source{}, []byte("How many?")) })
	prompt, err := bufio.NewReader(r).ReadString('?')
	require.NoError(t, err)
	assert.Equal(t, "How many?", prompt)
}

func TestHeldLinesKeepWithinTheLimitsAndLoseNothing(t *testing.T) {
	for name, c := range map[string]struct {
		limits limits
		tmp    string
		whole  bool
	}{
		"room on disk":  {limits{1 << 20, 4 << 10, 1 << 20, 26}, t.TempDir(), true},
		"a small disk":  {limits{1 << 20, 4 << 10, 8 << 10, 26}, t.TempDir(), false},
		"few files":     {limits{1 << 20, 4 << 10, 1 << 20, 3}, t.TempDir(), false},
		"no such place": {limits{1 << 20, 4 << 10, 1 << 20, 26}, "/no/such/place", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TMPDIR", c.tmp)
			var out strings.Builder
			s := &sink{w: &out, held: newHeld(c.limits), steps: steps{}}
			random, short := rand.New(rand.NewPCG(1, 2)), Source{Rank: 99}
			s.add(short, []byte("short"))
			sent := map[string]string{"short": "short"}
			for range 1000 {
				rank := random.IntN(20)
				src, data := Source{Rank: rank, Tag: string(rune('A'+rank)) + ":"}, make([]byte, 1+random.IntN(300))
				for i := range data {
					data[i] = byte('a' + random.IntN(26))
				}
				sent[src.Tag[:1]] += string(data)
				s.add(src, data)
				require.LessOrEqual(t, s.held.memory, c.limits.memory)
				require.LessOrEqual(t, s.held.disk, c.limits.disk)
				require.LessOrEqual(t, s.held.files, c.limits.files)
			}
			require.Contains(t, s.held.lines, short)
			s.releaseAll()
			assert.Equal(t, newHeld(c.limits), s.held)
			got, lines := map[string]string{}, strings.Split(out.String(), "\n")
			for _, line := range lines {
				tag, _, _ := strings.Cut(line, ":")
				got[tag] += strings.TrimPrefix(line, tag+":")
			}
			assert.Equal(t, sent, got)
			assert.Equal(t, c.whole, len(lines) == len(sent))
		})
	}
}
