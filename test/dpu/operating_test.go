//go:build linux

package dpu_test

import (
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

type object = map[string]any

// status returns what --status --json prints, and its only job.
func (s service) status() (status, job object) {
	s.t.Helper()
	text := start(s.t, nil, godpu, "--status", s.address, "--json").ends(0).String()
	require.NoError(s.t, json.Unmarshal([]byte(text), &status), text)
	require.Len(s.t, status["jobs"], 1)
	return status, status["jobs"].([]any)[0].(object)
}

func (s service) metricsAddress() string {
	return regexp.MustCompile(`url=http://([^/]+)`).FindStringSubmatch(s.String())[1]
}

func (s service) get(path string, code int) string {
	s.t.Helper()
	client := http.Client{Timeout: patience, Transport: new(http.Transport)}
	response, err := client.Get("http://" + s.metricsAddress() + path)
	require.NoError(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.Equal(s.t, code, response.StatusCode, "%s", body)
	return string(body)
}

func manual(t *testing.T) string {
	page, err := os.ReadFile(filepath.Join(realjob.Root(t), "docs", "godpu.md"))
	require.NoError(t, err)
	return string(page)
}

func TestTheStatusHasTheShapeThatTheManualGives(t *testing.T) {
	t.Parallel()
	s := card(t, "--max-jobs", "3", "--memory", "1GiB")
	start(t, nil, gorun, "-n", "2", "--dpu", s.address, appender).says("ready", 2)
	status, job := s.status()
	assert.Subset(t, status, object{"allow_programs": true, "draining": false, "max_jobs": 3.0, "job_memory_bytes": float64(1 << 30)})
	assert.Subset(t, job, object{"number": 1.0, "name": "appender", "state": "running", "ranks": 2.0})
	assert.Greater(t, job["memory_bytes"], float64(1<<20))

	var example object
	require.NoError(t, json.Unmarshal([]byte(regexp.MustCompile("(?s)```json\n(.*?)```").FindStringSubmatch(manual(t))[1]), &example))
	var compare func(want, got object)
	compare = func(want, got object) {
		require.Equal(t, slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got)))
		for name, value := range want {
			require.IsType(t, value, got[name], name)
			if list, _ := value.([]any); len(list) > 0 {
				if first, isObject := list[0].(object); isObject {
					compare(first, got[name].([]any)[0].(object))
				}
			}
		}
	}
	compare(example, status)
}

func TestTheStatusAnswersWhateverAJobDoes(t *testing.T) {
	t.Parallel()
	s := card(t)
	s.run("spin")
	s.says("spinning", 1)
	_, job := s.status()
	require.Len(t, job["procedures"], 1)
	assert.Contains(t, job["procedures"].([]any)[0], `procedure "misbehave" has not returned`)
	assert.Positive(t, job["cpu_seconds"])
	text := start(t, nil, godpu, "--status", s.address).ends(0).String()
	assert.Regexp(t, `"unruly" is running, with [0-9.]+ s of CPU time and \d+ MiB of memory\n  procedure "misbehave"`, text)

	signalAll(t, s.processes(), syscall.SIGSTOP)
	_, job = s.status()
	assert.Equal(t, "unresponsive", job["state"])
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	s := card(t, "--metrics", "127.0.0.1:0")
	s.run("behave").ends(0)
	s.run("exit").ends(1)
	s.says("job freed", 2)
	odd := filepath.Join(t.TempDir(), "a\"b\\c\nd")
	require.NoError(t, os.Symlink(appender, odd))
	start(t, env("GORUN_DPU="+s.address), odd).says("ready", 1)
	for range sock.MaxCallers + 1 {
		silent, err := net.DialTimeout("tcp", s.metricsAddress(), time.Minute)
		require.NoError(t, err)
		defer silent.Close()
	}

	assert.Equal(t, "ok\n", s.get("/healthz", http.StatusOK))
	s.get("/debug/pprof/", http.StatusNotFound)
	metrics := s.get("/metrics", http.StatusOK)
	for _, want := range []string{
		"\ngodpu_jobs 1\n", `godpu_ended_jobs_total{outcome="finished"} 1`, `godpu_ended_jobs_total{outcome="failed"} 1`,
		`godpu_job_operations_total{number="3",name="a\"b\\c` + "\ufffd" + `d",op="append",transport="tcp"`,
	} {
		assert.Contains(t, metrics, want)
	}
	const label = `[a-z]+="([^"\\\n]|\\["\\n])*"`
	page := manual(t)
	for line := range strings.Lines(metrics) {
		assert.Regexp(t, `^(# (HELP|TYPE) godpu_\w+ .+|godpu_\w+(\{`+label+`(,`+label+`)*\})? [0-9.]+)\n$`, line)
		if fields := strings.Fields(line); fields[1] == "TYPE" {
			assert.True(t, strings.Contains(page, "`"+fields[2]+"`"), "the manual lacks %s", fields[2])
		}
	}
}

func TestADrainLetsJobsFinish(t *testing.T) {
	t.Parallel()
	s := card(t, "--metrics", "127.0.0.1:0", "--drain", "1h")
	_, finish := waiting(t, s.run)
	// By default systemd signals every process of a service.
	signalAll(t, append(s.processes(), s.cmd.Process.Pid), syscall.SIGTERM)
	s.says("msg=draining", 1)
	s.run("behave").ends(1).says("it is shutting down, and takes no new jobs", 1)
	s.get("/healthz", http.StatusServiceUnavailable)
	status, _ := s.status()
	assert.Equal(t, true, status["draining"])
	finish()
	s.ends(0)
}

func TestADrainEndsInTimeOrAtASecondSignal(t *testing.T) {
	t.Parallel()
	for drain, want := range map[string]string{"200ms": "did not finish within its --drain of 200ms", "1h": "told to shut down at once"} {
		s := card(t, "--drain", drain)
		job := s.run("spin")
		s.says("spinning", 1)
		pids := s.processes()
		s.signal(syscall.SIGTERM).says("msg=draining", 1)
		if drain == "1h" {
			s.signal(syscall.SIGINT)
		}
		job.ends(1).says(want, 1)
		s.ends(0)
		allEnd(t, pids)
	}
}
