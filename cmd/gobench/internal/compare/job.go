package compare

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// grace is how long a launcher has to end its job when asked.
const grace = 3 * time.Second

var errHung = errors.New("hung")

// A failure is why a case gave no result.
type failure struct {
	hung   bool
	detail string
}

func (f failure) String() string {
	if f.hung {
		return "hung"
	}
	return "failed"
}

// A job is a launcher's run, after it has ended.
type job struct {
	wall time.Duration
	// peak is the largest resident size of any of its processes, in bytes.
	peak    int64
	failure *failure
}

// command returns a command in a session of its own. When ctx ends it is asked to stop, and later killed.
func command(ctx context.Context, words []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.SysProcAttr = proc.NewSession()
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = grace
	return cmd
}

// runJob runs a launcher and hands each line of its output to accept. If ctx ends with the cause errHung, so has the job.
func (s *session) runJob(ctx context.Context, words []string, accept func(line string) bool) (j job) {
	s.progress.trace("+ " + shellWords(words))
	var stderr, chatter bytes.Buffer
	cmd := command(ctx, words)
	cmd.Stderr = &stderr
	cmd.Stdout = &lineWriter{handle: func(line string) {
		s.progress.trace(line)
		if !accept(line) {
			fmt.Fprintln(&chatter, line)
		}
	}}
	start := time.Now()
	err := cmd.Run()
	j.wall = time.Since(start)
	if cmd.ProcessState != nil {
		j.peak = peakResident(cmd.ProcessState)
	}
	if stderr.Len() > 0 {
		s.progress.trace(stderr.String())
	}
	if err == nil {
		return j
	}
	if cmd.Process != nil {
		// A rank left spinning would spoil every later figure.
		proc.Sweep(cmd.Process.Pid)
	}
	j.failure = &failure{detail: excerpt(err.Error() + ": " + stderr.String() + chatter.String())}
	if errors.Is(context.Cause(ctx), errHung) {
		j.failure = &failure{hung: true, detail: "no result within the time that -timeout allows"}
	}
	return j
}

// runWhole runs a job that is measured from its start to its end.
func (s *session) runWhole(ctx context.Context, w *way, args []string, accept func(line string) bool) job {
	ctx, cancel := context.WithTimeoutCause(ctx, s.caseTimeout(w.kind), errHung)
	defer cancel()
	return s.runJob(ctx, slices.Concat(w.words, args), accept)
}

func peakResident(state *os.ProcessState) int64 {
	peak := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "darwin" {
		return peak
	}
	return peak << 10
}

// A lineWriter calls handle with each whole line that is written to it.
type lineWriter struct {
	handle func(string)
	rest   []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.rest = append(w.rest, p...)
	for {
		line, rest, whole := bytes.Cut(w.rest, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		w.handle(string(line))
		w.rest = rest
	}
}

// excerpt returns the start of a message as one line of Markdown code.
func excerpt(text string) string {
	const most = 240
	words := strings.Fields(strings.ReplaceAll(text, "`", "'"))
	words = slices.DeleteFunc(words, func(w string) bool { return strings.Trim(w, "-=*") == "" })
	line := []rune(strings.Join(words, " "))
	if len(line) > most {
		line = append(line[:most], '…')
	}
	return "`" + string(line) + "`"
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWords writes a command so that it can be pasted into a shell.
func shellWords(words []string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
