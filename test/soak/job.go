//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A job is one run of gorun. All its processes have its own TMPDIR, by which they are found.
type job struct {
	random  *rand.Rand
	command []string
	// delay counts from the start of gorun if early is set, and otherwise from that of a rank.
	delay time.Duration
	early bool
	tmp   string

	output bytes.Buffer
	victim string
	// ending is the time from the kill until nothing was left.
	ending time.Duration
}

func newJob(random *rand.Rand, gorun, program string) *job {
	pick := func(choices ...string) []string { return strings.Fields(choices[random.IntN(len(choices))]) }
	j := &job{random: random, victim: "nobody", command: slices.Concat(
		[]string{gorun},
		pick("-n 2", "-n 4", "-H 127.0.0.1:2,127.0.0.2"),
		pick("", "", "--btl self,tcp"), pick("", "", "--tls"), pick("", "--dpu local", "--dpu local", "--dpu off"), pick("", "--keep-going"),
	)}
	if random.IntN(4) == 0 {
		j.command = append(j.command, "sh", "-c", `"$0" "$@"; exit $?`)
	}
	j.command = slices.Concat(j.command, []string{program, rankMode}, pick(working, working, closing))
	// Many kills should fall into the short start.
	j.delay = time.Duration(random.Int64N(int64(10*time.Millisecond) << random.IntN(6)))
	j.early = random.IntN(5) == 0
	return j
}

func (j *job) run(dir string, limit time.Duration) (err error) {
	j.tmp, err = os.MkdirTemp(dir, "")
	if err != nil {
		return err
	}
	cmd := exec.Command(j.command[0], j.command[1:]...)
	cmd.Env = append(os.Environ(), "TMPDIR="+j.tmp)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &j.output, &j.output, limit
	if err := cmd.Start(); err != nil {
		return err
	}
	for start := time.Now(); !j.early && !j.hasRank() && time.Since(start) < limit; {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(j.delay)
	err = j.killOne(limit)
	if err == nil {
		err = j.awaitEnd(limit)
	}
	for pid := range j.processes() {
		j.kill(pid)
	}
	_ = cmd.Process.Kill() // it may have been too young to be found
	_ = cmd.Wait()         // the status is read below
	files, _ := os.ReadDir(j.tmp)
	switch {
	case err != nil:
		return err
	case cmd.ProcessState.Success():
		return errors.New("it reported success")
	case strings.Contains(j.output.String(), wrong) || strings.Contains(j.output.String(), "goroutine "):
		return errors.New("a process went wrong before it ended")
	case j.victim == rankMode && cmd.ProcessState.ExitCode() != 128+int(syscall.SIGKILL):
		return fmt.Errorf("it blamed another process, with status %d", cmd.ProcessState.ExitCode())
	case len(files) > 0:
		return fmt.Errorf("it left files behind: %v", files)
	}
	return nil
}

func (j *job) hasRank() bool {
	return slices.Contains(slices.Collect(maps.Values(j.processes())), rankMode)
}

func (j *job) killOne(limit time.Duration) error {
	// A process shows no environment in the middle of an exec.
	for start := time.Now(); time.Since(start) < limit; time.Sleep(time.Millisecond) {
		processes := j.processes()
		if pids := slices.Sorted(maps.Keys(processes)); len(pids) > 0 {
			if pid := pids[j.random.IntN(len(pids))]; j.kill(pid) {
				j.victim = processes[pid]
				return nil
			}
		}
	}
	return errors.New("it ended by itself")
}

func (j *job) awaitEnd(limit time.Duration) error {
	for start, empty := time.Now(), 0; empty < 2; time.Sleep(5 * time.Millisecond) {
		left := j.processes()
		empty++
		if len(left) > 0 {
			empty = 0
			j.ending = time.Since(start)
			if j.ending > limit {
				return fmt.Errorf("after %v there were still: %v", limit, left)
			}
		}
	}
	return nil
}

// kill takes hold of the process before it checks whose it is, so that a reused id cannot mislead it.
func (j *job) kill(pid int) bool {
	p, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = p.Release() }()
	return j.owns(pid) && p.Kill() == nil
}

func (j *job) owns(pid int) bool { return slices.Contains(procWords(pid, "environ"), "TMPDIR="+j.tmp) }

// processes returns the roles of the job's living processes.
func (j *job) processes() map[int]string {
	found := map[int]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && j.owns(pid) {
			found[pid] = role(procWords(pid, "cmdline"))
		}
	}
	return found
}

func procWords(pid int, file string) []string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	return strings.Split(string(text), "\x00")
}

func role(words []string) string {
	switch {
	case len(words) < 2:
		return "a process in transition"
	case words[1] == "-c":
		return "wrapper"
	case strings.HasPrefix(words[1], "-"):
		return "gorun"
	default:
		return words[1]
	}
}
