package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCommandLine(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for _, c := range []struct {
		args   []string
		status int
		says   string
	}{
		{[]string{"--help"}, 0, "Usage: godpu"},
		{[]string{"--version"}, 0, "tcp"},
		{nil, 2, "give one of --listen and --status"},
		{[]string{"--lisen"}, 2, "-lisen"},
		{[]string{"--listen", "127.0.0.1:0", "extra"}, 2, `unexpected argument "extra"`},
		{[]string{"--listen", "127.0.0.1:0", "--log", "xml"}, 2, "want text or json"},
		{[]string{"--listen", "127.0.0.1:0", "--secret-file", missing}, 1, missing},
		{[]string{"--listen", "127.0.0.1:0", "--threads", "0"}, 2, "want a number, 1 or more"},
		{[]string{"--listen", "127.0.0.1:0", "--buffer", "lots"}, 2, "want a size"},
		{[]string{"--listen", "127.0.0.1:0", "--memory", "0"}, 2, "want a size"},
		{[]string{"--listen", "127.0.0.1:0", "--max-jobs", "0"}, 2, "want a number, 1 or more"},
		{[]string{"--listen", "127.0.0.1:0", "--drain", "-1s"}, 2, "--drain -1s: want a time"},
		{[]string{"--listen", "127.0.0.1:0", "--start-timeout", "0"}, 2, "want a time above zero"},
		{[]string{"--listen", "127.0.0.1:0", "--json"}, 2, "--json is for --status"},
		{[]string{"--status", "no-port"}, 1, "HOST:PORT"},
	} {
		var out strings.Builder
		assert.Equal(t, c.status, execute(c.args, &out, &out), c.args)
		assert.Contains(t, out.String(), c.says)
	}
}
