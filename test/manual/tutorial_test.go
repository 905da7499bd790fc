package manual_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

const tutorial = "docs/tutorial.md"

// A shell is a reader's terminal, in some directory.
type shell struct {
	t   *testing.T
	dir string
	// env is added to the test's environment.
	env []string
}

// run returns what a script prints on standard output. It must succeed.
func (s shell) run(script string) string {
	s.t.Helper()
	cmd := exec.Command("/bin/sh", "-ec", script)
	cmd.Dir = s.dir
	cmd.Env = append(cmd.Environ(), s.env...)
	stdout, stderr := realjob.Run(s.t, cmd, 0)
	assert.NotRegexp(s.t, " never (received|waited for)", stderr)
	return stdout
}

func (s shell) save(name, text string) {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o644))
}

// TestTutorial follows the page in an empty directory. It saves each Go block under the name that
// precedes it, runs each sh block, and runs the first line of each console block, which must print the rest.
func TestTutorial(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	s := shell{t, t.TempDir(), []string{"MPI=" + realjob.Root(t), "GOBIN=" + bin, "PATH=" + bin + ":" + os.Getenv("PATH"), "GOWORK=", "GOPROXY=off"}}
	var last string
	unbuilt := false
	for _, b := range readPage(t, tutorial).blocks {
		unbuilt = b.language == "go"
		switch b.language {
		case "go":
			require.Regexp(t, `^\w+\.go$`, b.after, "line %d: the text before a Go block names its file", b.line)
			s.save(b.after, b.text)
		case "sh":
			last = s.run(b.text)
		case "console":
			command, want, _ := strings.Cut(strings.TrimPrefix(b.text, "$ "), "\n")
			assert.Equal(t, want, s.run(command))
		default:
			t.Fatalf("line %d: a block of unknown kind %q", b.line, b.language)
		}
	}
	assert.False(t, unbuilt, "no command builds the last file")
	assert.Regexp(t, `^PASS\nok\s+example.com/demo`, last)
}

func readmeProgram(t *testing.T) string { return readPage(t, "README.md").code("go")[0].text }

func assertReadmeProgramRan(t *testing.T, stdout string) {
	t.Helper()
	want := []string{"rank 0 of 2: the ranks add up to 1", "rank 1 of 2: the ranks add up to 1"}
	assert.ElementsMatch(t, want, strings.Split(strings.TrimSpace(stdout), "\n"))
}

func TestTheReadmesProgram(t *testing.T) {
	t.Parallel()
	s := shell{t: t, dir: t.TempDir()}
	s.save("main.go", readmeProgram(t))
	stdout, _ := realjob.Run(t, realjob.Gorun(t, "-n", "2", filepath.Join(s.dir, "main.go")), 0)
	assertReadmeProgramRan(t, stdout)
}
