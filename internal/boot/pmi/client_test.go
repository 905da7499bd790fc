package pmi

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scripted returns a client whose launcher sends the given lines. Tests under real launchers are in test/launch.
func scripted(t *testing.T, script string) *Client {
	ours, theirs := net.Pipe()
	t.Cleanup(func() { ours.Close() })
	go func() { _, _ = io.Copy(io.Discard, theirs) }()
	c := &Client{conn: ours, replies: make(chan string, strings.Count(script, "\n")+1)}
	for line := range strings.Lines(script) {
		c.replies <- line
	}
	close(c.replies)
	return c
}

func TestGet(t *testing.T) {
	value, err := scripted(t, "cmd=get_result rc=0 value=2.6 new=field\ncmd=get_result value=869\n").Get(t.Context(), 0, "k")
	require.NoError(t, err)
	assert.Equal(t, "hi", string(value))

	for script, want := range map[string]string{
		"cmd=get_result rc=1 msg=key_not_found":     "key_not_found",
		"cmd=get_result value=99999999999.00":       "want a number from 0 to",
		"cmd=get_result value=2.68\ncmd=get_result": "unexpected EOF",
		"cmd=get_result value=1.zz":                 "invalid byte",
		"cmd=barrier_out":                           "in place of",
		"HTTP/1.1 400 Bad Request":                  "not PMI-1",
		"":                                          "hung up",
	} {
		_, err := scripted(t, script).Get(t.Context(), 0, "k")
		assert.ErrorContains(t, err, want, script)
	}
}

func FuzzGet(f *testing.F) {
	f.Add("cmd=get_result rc=0 value=2.6\ncmd=get_result value=869\n")
	f.Fuzz(func(t *testing.T, script string) {
		value, _ := scripted(t, script).Get(t.Context(), 0, "k")
		require.LessOrEqual(t, len(value), len(script)/2)
	})
}
