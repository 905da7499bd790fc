package offload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// Spawn starts a worker for one job: the running program if it has procedures, and otherwise the godpu on PATH. The
// process ends with the session, or with the caller.
func Spawn(ctx context.Context, spec Spec) (*Session, error) {
	// A program that gets here without having stood in would start itself without end.
	if os.Getenv(settings.Worker) != "" {
		return nil, fmt.Errorf("this process was itself started as a DPU worker (%s is set), and starts no other", settings.Worker)
	}
	program, err := OwnProgram()
	if err != nil {
		return nil, err
	}
	cmd, err := localCommand(program)
	if err != nil {
		return nil, err
	}
	c, err := startLocal(cmd)
	if err != nil {
		return nil, fmt.Errorf("start a local DPU worker: %w", err)
	}
	session, err := OpenChild(ctx, c, spec)
	if program != nil && errors.Is(err, ErrHungUp) {
		err = program.EndedEarly(fmt.Sprintf("ended (%v)", cmd.ProcessState))
	}
	return session, err
}

func localCommand(program *Program) (*exec.Cmd, error) {
	if program != nil {
		return &exec.Cmd{Path: program.Path, Args: program.Args, Env: program.WorkerEnv(), Dir: program.Dir}, nil
	}
	path, err := exec.LookPath("godpu")
	if err != nil {
		return nil, fmt.Errorf("without gorun, a local DPU worker needs godpu (go install ./cmd/godpu in the library's module): %w", err)
	}
	return &exec.Cmd{Path: path, Args: []string{path}, Env: append(os.Environ(), AsPlainWorker)}, nil
}

// OpenChild is OpenSession for a process that the caller has started. A program may take any time to get to Init, so it
// gives up when ctx ends.
func OpenChild(ctx context.Context, conn io.ReadWriteCloser, spec Spec) (*Session, error) {
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	session, err := OpenSession(conn, spec)
	if !keep() {
		return nil, context.Cause(ctx)
	}
	return session, err
}

// exitWait is how long the connection may outlast a spawned worker.
const exitWait = time.Second

// A spawned is the connection to a worker's process. Closing it also ends the process, which has nothing left to do.
type spawned struct {
	net.Conn
	process *os.Process
	exited  chan struct{}
}

func startLocal(cmd *exec.Cmd) (*spawned, error) {
	conn, theirs, err := sock.ChildPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdout, os.Stderr, []*os.File{theirs}
	cmd.SysProcAttr = proc.Tied() // before Init, a program does not notice that its session has gone
	began, exited := make(chan error), make(chan struct{})
	go func() {
		// Otherwise a goroutine of the application's could end this thread, and with it the worker.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if began <- err; err != nil {
			return
		}
		_ = cmd.Wait()                                     // which leaves the status in cmd
		_ = conn.SetReadDeadline(time.Now().Add(exitWait)) // a child of a program's may hold the other end
		close(exited)
	}()
	if err := <-began; err != nil {
		conn.Close()
		return nil, err
	}
	return &spawned{Conn: conn, process: cmd.Process, exited: exited}, nil
}

func (c *spawned) Close() error {
	err := c.Conn.Close()
	_ = c.process.Kill() // it may have exited already
	<-c.exited
	return err
}
