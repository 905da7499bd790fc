//go:build linux

package launch_test

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

func seen() string { return filepath.Join(bin, "seen") }

type event struct {
	Ph, Name string
	Pid, Tid int
	Ts, Dur  float64
	Args     map[string]any
}

func (e event) String() string {
	text := e.Name
	for _, key := range []string{"name", "peer", "tag", "bytes", "unfinished"} {
		if value, ok := e.Args[key]; ok {
			quoted, _ := json.Marshal(value)
			text += fmt.Sprintf(" %s=%s", key, quoted)
		}
	}
	return text
}

type timeline struct {
	t           *testing.T
	TraceEvents []event
}

func readTrace(t *testing.T, path string) *timeline {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	l := &timeline{t: t}
	require.NoError(t, json.Unmarshal(text, l), "%.2000s", text)
	return l
}

// has checks that a process has each of the events, and returns the last.
func (l *timeline) has(pid int, want ...string) (found event) {
	l.t.Helper()
	own := slices.DeleteFunc(slices.Clone(l.TraceEvents), func(e event) bool { return e.Pid != pid })
	for _, text := range want {
		i := slices.IndexFunc(own, func(e event) bool { return e.String() == text })
		require.GreaterOrEqual(l.t, i, 0, "process %d has no %q in %q", pid, text, own)
		found = own[i]
	}
	return found
}

// nests checks that no two spans of a thread overlap in part, which viewers refuse.
func (l *timeline) nests() *timeline {
	l.t.Helper()
	nanos := func(micros float64) int64 { return int64(math.Round(micros * 1000)) }
	ends := map[[2]int][]int64{}
	for _, e := range slices.SortedFunc(slices.Values(l.TraceEvents), func(a, b event) int { return cmp.Or(cmp.Compare(a.Ts, b.Ts), cmp.Compare(b.Dur, a.Dur)) }) {
		if e.Ph == "X" {
			thread, end := [2]int{e.Pid, e.Tid}, nanos(e.Ts)+nanos(e.Dur)
			around := slices.DeleteFunc(ends[thread], func(other int64) bool { return other <= nanos(e.Ts) })
			require.False(l.t, slices.ContainsFunc(around, func(other int64) bool { return other < end }), "%#v", e)
			ends[thread] = append(around, end)
		}
	}
	return l
}

func TestTraceHasEveryRankAndWorker(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		path := filepath.Join(t.TempDir(), "trace.json")
		assert.Empty(t, launch("--dpu=local", "--trace", path, seen(), "goroutines").with(twoThreads).ends(0).stderr.String())
		l := readTrace(t, path).nests()
		for rank := range 3 {
			next, previous := (rank+1)%3, (rank+2)%3
			l.has(rank, "Init", "Bcast peer=2 bytes=32", "Allreduce bytes=65536", "Fence", "FlushAll", "Close", "exited with status 0",
				fmt.Sprintf("Send peer=%d tag=7 bytes=24", next), fmt.Sprintf("Recv peer=%d tag=7 bytes=24", previous),
				fmt.Sprint("Lock peer=", previous), fmt.Sprint("Unlock peer=", previous), fmt.Sprint("Flush peer=", next), "Scatter peer=0 bytes=64")
		}
		l.has(0, "Send peer=2 tag=8 bytes=1048576")
		l.has(2, "Recv peer=0 tag=8 bytes=1048576")
		l.has(3, "Scatter peer=0 bytes=64", "Scatter peer=2 bytes=64", "Flush peer=2 bytes=0")
		if strings.HasSuffix(t.Name(), "remote") {
			l.has(0, `process_name name="rank 0 on a"`, "Get peer=2")
			l.has(4, `process_name name="worker of b"`, "Flush peer=0 bytes=0")
			l.has(7, `process_name name="worker of b, thread 1"`, "Flush peer=1 bytes=0")
		} else {
			l.has(6, `process_name name="worker of localhost, thread 1"`, "Flush peer=0 bytes=0", "Flush peer=1 bytes=0")
		}
	})
}

func TestTraceShowsAWorkerWithinItsRank(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "trace.json")
	launch(t, "-n", "2", "--dpu", "off", seen()).with("GORUN_TRACE=" + path).ends(0)
	l := readTrace(t, path).nests()
	assert.Equal(t, l.has(0, `thread_name name="worker's requests"`).Tid, l.has(0, "Scatter peer=1 bytes=64").Tid)
	others, _ := filepath.Glob(filepath.Dir(path) + "/*")
	assert.Equal(t, []string{path}, others, "the ranks write none of their own")
}

func TestTraceAlignsTheClocksOfHosts(t *testing.T) {
	t.Parallel()
	const skewed = "unshare --map-root-user --time --fork --monotonic"
	if exec.Command("sh", "-c", skewed+" 1 true").Run() != nil {
		testenv.Missing(t, "time namespaces", "use Linux 5.6 and util-linux 2.36 or later, with user namespaces allowed")
	}
	// A host's name is the number of seconds by which its clock is ahead.
	rsh := write(t, filepath.Join(t.TempDir(), "rsh"), "#!/bin/sh\nexec "+skewed+` "${1#ahead}" "$2"`)
	path := filepath.Join(t.TempDir(), "trace.json")
	launch(t, "--rsh", rsh, "-H", "ahead86400,ahead7200", "--trace", path, seen()).ends(0)
	// The whole job has taken less than the test's patience, and the clocks are hours apart.
	l, within := readTrace(t, path), float64(patience.Microseconds())
	sent := l.has(0, "Send peer=1 tag=8 bytes=1048576")
	assert.InDelta(t, within/2, sent.Ts, within/2)
	assert.InDelta(t, sent.Ts, l.has(1, "Recv peer=0 tag=8 bytes=1048576").Ts, within)
	assert.InDelta(t, sent.Ts, l.has(3, "Flush peer=0 bytes=0").Ts, within)
}

func TestTraceOfAJobThatFails(t *testing.T) {
	everywhere(t, func(t *testing.T, launch func(...string) *job) {
		const stuck = "Recv peer=1 tag=42 unfinished=true"
		path := filepath.Join(t.TempDir(), "trace.json")
		for how, status := range map[string]int{"fail": 1, "panic": 2} {
			launch("--trace", path, seen(), how).ends(status)
			readTrace(t, path).nests().has(1, "closing a window", fmt.Sprint("exited with status ", status))
		}

		j := launch("--trace", path, seen(), "hang").ready(3)
		for asked := 1; strings.Count(j.stderr.String()[max(strings.LastIndex(j.stderr.String(), "rank 0 on"), 0):], "tag 42") < 3; asked++ {
			j.signal(syscall.SIGQUIT).sees(&j.stderr, "rank 2 on host", asked)
		}
		j.signal(syscall.SIGINT).ends(130)
		readTrace(t, path).nests().has(1, stuck, "was killed by SIGINT")

		j = launch("--trace", path, seen(), "hang").ready(3)
		require.True(t, within(patience, func() bool {
			text, _ := os.ReadFile(path)
			return bytes.Count(text, []byte("closing a window")) == 3
		}), "the file grows while the job runs")
		require.NoError(t, syscall.Kill(j.pid(1), syscall.SIGKILL))
		j.ends(137)
		readTrace(t, path).has(1, "Fence", "was killed by SIGKILL")
	})
}

func TestTraceOfAJobThatTimesOut(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "trace.json")
	j := launch(t, "-n", "2", "--timeout", "2s", "--trace", path, seen(), "hang").ends(124)
	l := readTrace(t, path).nests()
	if strings.Count(j.stderr.String(), "tag 42") == 2 { // a busy machine may not get that far
		l.has(1, "Recv peer=1 tag=42 unfinished=true", "was killed by SIGTERM")
	}
}

func TestTraceCountsWhatItDrops(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	j := launch(t, "-n", "1", "--trace", path, seen(), "flood").start()
	pipe, err := os.Open(path)
	require.NoError(t, err)
	defer pipe.Close()
	j.sees(&j.stdout, "flooded", 1)
	var written, dropped int
	var last string
	for lines := bufio.NewScanner(pipe); lines.Scan(); last = lines.Text() {
		var n int
		if bytes.Contains(lines.Bytes(), []byte(`"tag":9,"bytes"`)) {
			written++
		} else if _, err := fmt.Sscanf(lines.Text(), `{"ph":"i","s":"p","name":"%d events dropped`, &n); err == nil {
			dropped += n
		}
	}
	j.ends(0).lastSays(fmt.Sprintf("warning: %d events of rank 0 on localhost were dropped", dropped))
	assert.InDelta(t, 2_000_000, written+dropped, 1, "Close may be among the dropped")
	assert.Equal(t, "]}", last)
}

func TestFilesThatCannotBeWrittenStopTheJobFirst(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script := write(t, filepath.Join(dir, "script"), "#!/bin/sh\n")
	launch(t, "--trace", dir+"/no/trace.json", "echo", "started").ends(1).prints().lastSays("no/trace.json: no such file or directory")
	launch(t, "--trace", dir, "echo", "started").ends(1).prints().lastSays("is a directory")
	launch(t, "--trace", "/dev/full", "echo", "started").ends(1).prints().lastSays("no space left")
	launch(t, "--trace", script, "echo", "started").ends(1).prints().lastSays("script is a program")
	launch(t, "--cpuprofile", script, "echo", "started").ends(1).prints().lastSays("cannot write CPU profiles to " + script)
	command(t, seen()).with("GORUN_TRACE=" + dir).ends(1).lastSays("is a directory")

	launch(t, "-n", "1", "--trace", dir+"/empty.json", "true").ends(0).lastSays("nothing was traced")
	readTrace(t, dir+"/empty.json")
}

// profiles checks that dir holds just the named profiles, and returns the content of the first.
func profiles(t *testing.T, dir string, names ...string) (first string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, len(names), "%v", entries)
	for _, name := range names {
		file, err := os.Open(filepath.Join(dir, name+".pprof"))
		require.NoError(t, err)
		defer file.Close()
		unzipped, err := gzip.NewReader(file)
		require.NoError(t, err)
		content, err := io.ReadAll(unzipped)
		require.NoError(t, err)
		assert.Contains(t, string(content), "nanoseconds")
		first = cmp.Or(first, string(content))
	}
	return first
}

func TestProfilesComeFromEveryHost(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new", "profiles")
	flags := []string{"-H", "a,b", "--rsh", netns.Loopback(t), "--dpu=local", "--cpuprofile", dir, seen()}
	assert.Empty(t, launch(t, append(flags, "compute")...).ends(0).stderr.String())
	assert.Contains(t, profiles(t, dir, "rank-1", "rank-0", "worker-a", "worker-b"), "main.compute")

	j := launch(t, append(flags, "hang")...).ready(2)
	require.NoError(t, syscall.Kill(j.pid(1), syscall.SIGKILL))
	assert.Contains(t, j.ends(137).stderr.String(), "no CPU profile of rank 1 on b")
	profiles(t, dir, "rank-0", "worker-a", "worker-b")
}

func TestTraceAndProfileWithoutGorun(t *testing.T) {
	t.Parallel()
	env := func(dir string) []string {
		return []string{"GORUN_TRACE=" + dir + "/t.json", "GORUN_CPUPROFILE=" + dir + "/p"}
	}
	t.Run("alone", func(t *testing.T) {
		dir := t.TempDir()
		command(t, seen(), "compute").with(env(dir)...).ends(0)
		readTrace(t, dir+"/t.json").has(0, "Recv peer=0 tag=7 bytes=24", "Close")
		assert.Contains(t, profiles(t, dir+"/p", "rank-0"), "main.compute")
	})
	t.Run("hydra", func(t *testing.T) {
		mpiexec, dir := testenv.Installed(t, "MPI_TEST_MPICH", "mpiexec.hydra", "mpich"), t.TempDir()
		command(t, mpiexec, "-n", "2", seen()).with(env(dir)...).with("GORUN_DPU=local", "PATH="+bin+":"+os.Getenv("PATH")).ends(0)
		readTrace(t, dir+"/t.rank-0.json").has(2, "Scatter peer=1 bytes=64")
		readTrace(t, dir+"/t.rank-1.json").has(1, "Recv peer=0 tag=8 bytes=1048576")
		host, _ := os.Hostname()
		profiles(t, dir+"/p", "rank-0", "rank-1", "worker-"+host+"#0")

		j := command(t, mpiexec, "-n", "2", seen(), "hang").with(env(dir)...).ready(2)
		require.True(t, within(patience, func() bool {
			text, _ := os.ReadFile(dir + "/t.rank-1.json")
			return bytes.Contains(text, []byte(`"tag":42`))
		}))
		require.NoError(t, syscall.Kill(j.pid(1), syscall.SIGKILL))
		assert.NotZero(t, j.status())
		readTrace(t, dir+"/t.rank-1.json").has(1, "Recv peer=1 tag=42 unfinished=true")
	})
}

func TestTraceAndProfileOfAGodpu(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	secret := "GORUN_DPU_SECRET_FILE=" + filepath.Join(dir, "secret")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "secret"), []byte("a secret for tests, of at least 32 bytes"), 0o600))
	service := command(t, filepath.Join(bin, "godpu"), "--listen", "127.0.0.1:0").with(secret).start()
	address := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(service.sees(&service.stderr, "version=", 1).stderr.String())[1]
	for jobs := 1; jobs <= 2; jobs++ {
		j := launch(t, "-n", "2", "--dpu", address, "--trace", dir+"/t.json", "--cpuprofile", dir+"/p", seen()).with(secret).ends(0)
		assert.Empty(t, j.stderr.String())
		readTrace(t, dir+"/t.json").nests().has(2, `process_name name="worker of localhost"`, "Scatter peer=1 bytes=64")
		profiles(t, dir+"/p", "rank-0", "rank-1", "worker-localhost")
	}
	service.signal(syscall.SIGTERM).ends(0)
}
