package compare

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
)

// startupCase does nothing. Its result says that a job has started.
const startupCase = "startup"

// A standby is a running job whose ranks sleep until they are given a turn. Two contestants can so be measured within
// milliseconds of each other, although a launch takes up to a second.
type standby struct {
	// pipes holds the named pipe from which each rank reads its turns.
	pipes   []*os.File
	results chan cases.Result
	timeout time.Duration
	cancel  context.CancelCauseFunc
	// ended is closed once the launcher has ended and failure is set.
	ended   chan struct{}
	failure *failure
}

// launch starts a way's job, and waits until it is ready.
func (s *session) launch(ctx context.Context, w *way) (*standby, *failure) {
	j := &standby{results: make(chan cases.Result, 1), timeout: s.caseTimeout(w.kind), ended: make(chan struct{})}
	dir, err := os.MkdirTemp(s.dir, "turns-")
	if err == nil {
		err = j.makePipes(dir, w.kind.ranks())
	}
	if err != nil {
		j.dismiss()
		return nil, &failure{detail: excerpt(err.Error())}
	}
	ctx, j.cancel = context.WithCancelCause(ctx)
	go func() {
		defer close(j.ended)
		j.failure = s.runJob(ctx, slices.Concat(w.words, s.arguments(w, dir)), j.accept).failure
	}()
	if _, f := j.await(startupCase); f != nil {
		return nil, f
	}
	return j, nil
}

// arguments returns what follows the benchmark's name in a job that runs startupCase, and then the turns in dir, if any.
func (s *session) arguments(w *way, dir string) (args []string) {
	if w.who == us {
		return []string{"-turns=" + dir, startupCase}
	}
	if w.kind == threadsJob {
		args = append(args, "-m")
	}
	if dir != "" {
		args = append(args, "-t", dir)
	}
	// The twin's own alarm is for ranks that outlive their launcher.
	alarm := int(s.caseTimeout(w.kind).Seconds()) + 2
	return append(args, fmt.Sprint(s.Time.Seconds()), strconv.Itoa(alarm), startupCase)
}

func (j *standby) makePipes(dir string, ranks int) error {
	for rank := range ranks {
		path := filepath.Join(dir, strconv.Itoa(rank))
		if err := unix.Mkfifo(path, 0o600); err != nil {
			return fmt.Errorf("make the pipe %s: %w", path, err)
		}
		// Opening it for writing alone would wait for the rank.
		pipe, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		j.pipes = append(j.pipes, pipe)
	}
	return nil
}

func (j *standby) accept(line string) bool {
	result, ok := cases.ParseResult(line)
	if !ok {
		return false
	}
	select {
	case j.results <- result:
		return true
	default:
		return false
	}
}

// run gives the job a turn. After a failure, the job has ended.
func (j *standby) run(spec string, d time.Duration) (cases.Result, *failure) {
	for _, pipe := range j.pipes {
		if _, err := fmt.Fprintln(pipe, spec, d.Seconds()); err != nil {
			j.stop()
			return cases.Result{}, &failure{detail: excerpt(err.Error())}
		}
	}
	return j.await(spec)
}

func (j *standby) await(spec string) (cases.Result, *failure) {
	select {
	case result := <-j.results:
		if result.Case == spec {
			return result, nil
		}
	case <-j.ended:
	case <-time.After(j.timeout):
		j.cancel(errHung)
	}
	return cases.Result{}, cmp.Or(j.stop(), &failure{detail: "the job ended without a result"})
}

// dismiss tells the ranks that no more turns will come.
func (j *standby) dismiss() {
	for _, pipe := range j.pipes {
		pipe.Close()
	}
	j.pipes = nil
}

// stop ends the job, and returns what went wrong with it.
func (j *standby) stop() *failure {
	j.dismiss()
	watchdog := time.AfterFunc(j.timeout, func() { j.cancel(errHung) })
	<-j.ended
	watchdog.Stop()
	j.cancel(nil)
	return j.failure
}
