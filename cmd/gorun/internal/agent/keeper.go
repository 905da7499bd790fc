package agent

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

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

// Keep runs an agent and cleans up after it. On gorun's own host gorun does that itself.
func Keep() error {
	cmd, err := Command()
	if err != nil {
		return err
	}
	cmd.Stdin, cmd.Stdout = os.Stdin, os.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	return Wait(cmd)
}
