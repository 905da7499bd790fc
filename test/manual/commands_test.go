package manual_test

import (
	"io/fs"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

func TestHelpAndVersion(t *testing.T) {
	commands := []string{"gobench compare"}
	entries, err := fs.ReadDir(tree(t), "cmd")
	require.NoError(t, err)
	for _, entry := range entries {
		if entry.Name() != "internal" {
			commands = append(commands, entry.Name())
		}
	}
	for _, command := range commands {
		t.Run(command, func(t *testing.T) {
			words := strings.Fields(command)
			run := func(flag string, status int) (stdout, stderr string) {
				return realjob.Run(t, exec.Command(realjob.Path(t, words[0]), append(words[1:], flag)...), status)
			}
			for flag, want := range map[string]string{
				"--help":    `^[Uu]sage: .*` + command + `(?s).*-version`,
				"-h":        `^[Uu]sage: `,
				"--version": `^` + words[0] + ` \S+ \Q` + runtime.Version() + " " + runtime.GOOS + "/" + runtime.GOARCH + `\E.*\n$`,
			} {
				stdout, stderr := run(flag, 0)
				assert.Regexp(t, want, stdout)
				assert.Empty(t, stderr)
			}
			stdout, stderr := run("--no-such-flag", 2)
			assert.Empty(t, stdout)
			assert.Contains(t, stderr, "-no-such-flag")
		})
	}
}
