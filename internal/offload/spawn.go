package offload

import (
	"fmt"
	"net"
	"os"
	"os/exec"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// Spawn starts the godpu on PATH for one job. The process ends with the session, or with the caller.
func Spawn(spec Spec) (*Session, error) {
	path, err := exec.LookPath("godpu")
	if err != nil {
		return nil, fmt.Errorf("without gorun, a local DPU worker needs godpu (go install ./cmd/godpu in the library's module): %w", err)
	}
	conn, theirs, err := sock.ChildPair()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path)
	cmd.Env, cmd.Stderr, cmd.ExtraFiles = append(os.Environ(), AsPlainWorker), os.Stderr, []*os.File{theirs}
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("start a local DPU worker: %w", err)
	}
	return OpenSession(&child{conn, cmd}, spec)
}

// A child is the connection to a spawned godpu. Closing it also ends the process, which has nothing left to do.
type child struct {
	net.Conn
	cmd *exec.Cmd
}

func (c *child) Close() error {
	err := c.Conn.Close()
	_ = c.cmd.Process.Kill() // it may have exited already
	_ = c.cmd.Wait()
	return err
}
