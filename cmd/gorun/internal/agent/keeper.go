package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/frame"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// Command returns the command for an agent on this host. Once started, it must be passed to Wait.
func Command() (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return &exec.Cmd{Path: self, Args: []string{"gorun", proto.ModeAgent}, Stderr: os.Stderr, SysProcAttr: proc.NewSession()}, nil
}

// Wait waits for an agent. If the agent failed or was killed, Wait kills the processes that it started.
func Wait(cmd *exec.Cmd) error {
	err := cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		proc.Sweep(cmd.Process.Pid)
		return fmt.Errorf("the agent %v", proto.StatusOf(exit.Sys().(syscall.WaitStatus)))
	}
	return err
}

// bystander marks the environment of an agent for which Bystand was called.
const bystander = "_GORUN_BYSTANDER"

// Bystand has this process, and the agents that it starts, outlast the signals that would stop them. It is for where
// those go to the ranks too, which need their time to act on them.
func Bystand() {
	proc.KeepIgnoring()
	signal.Notify(make(chan os.Signal, 1), proc.Heeded(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)...)
	_ = os.Setenv(bystander, "1") // the name is valid
}

// untilStopped returns a context that ends when a signal tells the agent to stop. A bystander learns of its keeper's
// death by the end of its input.
func untilStopped() (context.Context, context.CancelFunc) {
	if os.Getenv(bystander) == "" {
		return signal.NotifyContext(context.Background(), proc.Heeded(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)...)
	}
	Bystand()
	_ = os.Unsetenv(bystander) // it is not for the ranks
	return context.WithCancel(context.Background())
}

// Keep runs an agent for a login, and cleans up after it. On gorun's own host gorun does that itself. The input starts
// with the marker for the frames in which Keep passes the agent's output on.
func Keep() error {
	var marker frame.Marker
	if _, err := io.ReadFull(os.Stdin, marker[:]); err != nil {
		return err
	}
	cmd, err := Command()
	if err != nil {
		return err
	}
	reports, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	cmd.Stdin, cmd.Stdout = os.Stdin, stdout
	err = cmd.Start()
	stdout.Close()
	if err != nil {
		return err
	}
	passed := make(chan struct{})
	go func() {
		defer close(passed)
		defer reports.Close()
		// If gorun has gone, the agent sees the end of its input.
		_, _ = io.Copy(frame.NewWriter(sharedOutput{}, marker), reports)
	}()
	err = Wait(cmd)
	select {
	case <-passed:
	case <-time.After(shortWait):
	}
	return err
}

// sharedOutput is standard output, which any process that shares it may make non-blocking at any time. Unlike
// os.Stdout, it does not end this process when it breaks.
type sharedOutput struct{}

func (sharedOutput) Write(p []byte) (done int, err error) {
	for done < len(p) {
		n, err := unix.Write(unix.Stdout, p[done:])
		switch {
		case err == nil:
			done += n
		case errors.Is(err, unix.EAGAIN):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(unix.Stdout), Events: unix.POLLOUT}}, -1) // the next write reports a failure
		case !errors.Is(err, unix.EINTR):
			return done, err
		}
	}
	return done, nil
}
