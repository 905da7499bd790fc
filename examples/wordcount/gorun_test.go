package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

// coreutils counts the files below dir whose names match a pattern.
func coreutils(t *testing.T, dir, pattern string) *report {
	t.Helper()
	for _, name := range []string{"tr", "sort", "uniq"} {
		testenv.Program(t, name, "coreutils")
	}
	// grep ends each file's last line, which cat would join to the next file's first.
	const script = `export LC_ALL=C
		find "$1/" -type f -name "$2" -exec grep -ah '' {} + | tr -s '[:space:]' '\n' | sort | uniq -c | sort -s -k1,1nr`
	out, _ := realjob.Run(t, exec.Command("sh", "-c", script, "sh", dir, pattern), 0)
	r := &report{}
	for line := range strings.Lines(out) {
		number, word, _ := strings.Cut(strings.Trim(line, " \n"), " ")
		n, err := strconv.ParseInt(number, 10, 64)
		require.NoError(t, err)
		if word == "" { // from white space at the very start
			continue
		}
		r.Words += n
		r.Lengths[min(len(word), 32)-1] += n
		r.Distinct++
		if r.Distinct <= 10 {
			r.Top = append(r.Top, entry{word, n})
		}
	}
	require.NotZero(t, r.Words)
	return r
}

func TestAgreesWithCoreutils(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "big"), prose(0, 3<<20))
	for i := range 40 {
		write(t, filepath.Join(dir, fmt.Sprint("dir ", i%3), fmt.Sprint(i)), prose(uint64(i), i*i*40))
	}
	want := coreutils(t, dir, "*")
	for _, ranks := range []string{"1", "3", "4", "8"} {
		for _, btl := range []string{"default", "self,tcp"} {
			for _, dpu := range []string{"auto", "local", "off"} {
				t.Run(fmt.Sprintf("n=%s,btl=%s,dpu=%s", ranks, btl, dpu), func(t *testing.T) {
					args, transport := []string{"-n", ranks, "--dpu", dpu, "--stats"}, "sm"
					if btl != "default" {
						args = append(args, "--btl", btl)
					}
					if btl != "default" || runtime.GOOS != "linux" {
						transport = "tcp"
					}
					stdout, stats := realjob.Run(t, realjob.Gorun(t, append(args, realjob.Path(t, "wordcount"), dir)...), 0)
					assert.Equal(t, want.String(), stdout)
					switch dpu {
					case "local":
						assertWorkerDidIt(t, stats, transport, want.Words)
					case "off":
						assert.NotContains(t, stats, "worker on")
					}
				})
			}
		}
	}
}

// assertWorkerDidIt checks the part of --stats that the worker process reported.
func assertWorkerDidIt(t *testing.T, stats, transport string, words int64) {
	t.Helper()
	assert.NotContains(t, stats, "worker in rank")
	_, executed, _ := strings.Cut(stats, "executed by the worker on")
	operations := map[string]int64{}
	for line := range strings.Lines(executed) {
		if f := strings.Fields(line); len(f) == 4 && f[0] == transport {
			operations[f[1]], _ = strconv.ParseInt(f[2], 10, 64)
		}
	}
	assert.GreaterOrEqual(t, operations["append"], words, stats)
	assert.Positive(t, operations["scatter"], stats)
}

func TestGoSources(t *testing.T) {
	if testing.Short() {
		t.Skip("sorts 12 million words")
	}
	sources, err := goSources()
	require.NoError(t, err)
	stdout, _ := realjob.Run(t, realjob.Gorun(t, "-n", "4", realjob.Path(t, "wordcount")), 0)
	assert.Equal(t, coreutils(t, sources, "*.go").String(), stdout)
}

func TestPipes(t *testing.T) {
	bash := testenv.Program(t, "bash", "bash")
	text := prose(4, 300_000)
	path := write(t, filepath.Join(t.TempDir(), "text"), text)
	for _, script := range []string{
		`cat "$0" | "$@" -`, `"$@" /dev/stdin <"$0"`, `"$@" <(cat "$0")`, `"$@" /dev/fd/3 3<"$0"`,
	} {
		job := realjob.Gorun(t, "-n", "3", realjob.Path(t, "wordcount"))
		stdout, _ := realjob.Run(t, exec.Command(bash, append([]string{"-c", script, path}, job.Args...)...), 0)
		assert.Equal(t, serial(text).String(), stdout, script)
	}
}

func TestAnUnreadablePathIsNamed(t *testing.T) {
	for path, cause := range map[string]string{"no such": "no such file or directory", "/dev/stdout": "it is this program's own output"} {
		stdout, stderr := realjob.Run(t, realjob.Gorun(t, "-n", "3", realjob.Path(t, "wordcount"), ".", path), 1)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, fmt.Sprintf("cannot read %q: %s", path, cause))
	}
}
