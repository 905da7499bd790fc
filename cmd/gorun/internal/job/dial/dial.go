// Package dial starts an agent for package job, on this host or through ssh or srun, and connects to it.
package dial

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/agent"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/program"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot/control"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// An Agent is a running agent.
type Agent struct {
	*control.Conn
	Platform program.Platform
	Room     proto.Room
	// InputFD, unless it is 0, is the descriptor as which the agent has inherited gorun's standard input.
	InputFD int

	child *child
	// explain, if set, knows more than the child.
	explain func(error) error
}

// Local starts an agent on this host.
func Local(ctx context.Context) (*Agent, error) {
	cmd, err := agent.Command()
	if err != nil {
		return nil, err
	}
	inputFD := agent.LendInput(cmd)
	c, err := start(cmd, agent.Wait)
	if err != nil {
		return nil, err
	}
	a := &Agent{Conn: control.New(c.stdout, c.stdin), Platform: program.Here, InputFD: inputFD, child: c}
	return a, a.greet(ctx)
}

func (a *Agent) greet(ctx context.Context) error {
	m, err := a.Receive(ctx)
	if err != nil {
		return a.Lost(err)
	}
	ready, _ := m.(proto.Ready)
	if ready.Version != proto.Version {
		a.Hangup()
		return errors.New("the gorun built for it is of another release than this one")
	}
	a.Room = ready.Room
	return nil
}

// Hangup disconnects, which makes the agent end all that it started, and waits a little for that.
func (a *Agent) Hangup() {
	a.Close()
	a.child.wait()
}

// Lost hangs up a connection that failed with err, and returns the best explanation.
func (a *Agent) Lost(err error) error {
	a.Close()
	if a.explain != nil {
		return a.explain(err)
	}
	return a.child.explain(err)
}

// A child is the local end of the way to an agent: the agent itself, or ssh.
type child struct {
	pid           int
	stdin, stdout *os.File
	stderr        *tail

	exited chan struct{}
	err    error // set before exited closes
}

func start(cmd *exec.Cmd, wait func(*exec.Cmd) error) (*child, error) {
	// With exec's own pipes, Wait would discard what the child said last.
	inRead, inWrite, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer inRead.Close()
	outRead, outWrite, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer outWrite.Close()
	c := &child{stdin: inWrite, stdout: outRead, stderr: new(tail), exited: make(chan struct{})}
	cmd.Stdin, cmd.Stdout = inRead, outWrite
	if cmd.Stderr == nil {
		// An ssh that shares connections leaves a process holding standard error.
		cmd.Stderr, cmd.WaitDelay = c.stderr, 100*time.Millisecond
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c.pid = cmd.Process.Pid
	go func() {
		c.err = wait(cmd)
		close(c.exited)
	}()
	return c, nil
}

// killWhenDone kills the child if ctx ends before stop is called.
func (c *child) killWhenDone(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { proc.SignalGroup(c.pid, syscall.SIGKILL) })
}

// wait gives the child a second to exit, and kills it otherwise. It reports whether it exited by itself.
func (c *child) wait() bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(time.Second):
		proc.SignalGroup(c.pid, syscall.SIGKILL)
		<-c.exited
		return false
	}
}

// explain ends the child. If err says only that the connection closed, it returns what the child printed, or its exit
// status, as the better explanation.
func (c *child) explain(err error) error {
	byItself := c.wait()
	if !closed(err) {
		return err
	}
	if said := c.stderr.String(); said != "" {
		return errors.New(said)
	}
	if byItself && c.err != nil {
		return c.err
	}
	return fmt.Errorf("the connection closed (%w)", err)
}

func closed(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.EPIPE)
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const keep = 2 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	if excess := len(t.text) - keep; excess > 0 {
		t.text = t.text[excess:]
		// What is left of the first line goes too, unless it is the only one.
		if _, rest, _ := bytes.Cut(t.text, []byte("\n")); len(rest) > 0 {
			t.text = rest
		}
	}
	return len(p), nil
}

func (t *tail) lines() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.FieldsFunc(string(t.text), func(r rune) bool { return r == '\n' || r == '\r' })
}

// String returns the text as one line, without what could upset a terminal.
func (t *tail) String() string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return -1
		}
		return r
	}, strings.Join(t.lines(), "; "))
}
