package output

import (
	"bufio"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUnfinishedLinesNeverMix(t *testing.T) {
	var out strings.Builder
	s := &sink{w: &out, held: map[Source]*partial{}}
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
	s := &sink{w: &out, held: map[Source]*partial{}}
	src := Source{Tag: "[0] "}
	s.add(src, make([]byte, maxLine+1))
	assert.Empty(t, s.held)
	s.add(src, []byte("\n"))
	assert.Equal(t, len(src.Tag)+maxLine+2, out.Len())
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
