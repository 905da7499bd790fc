package pmi

import (
	"fmt"
	"os"
	"syscall"
)

// guardScript takes the rank's number. If the rank dies, the script's input ends without a line. It sleeps before it
// aborts, because Hydra drops output that it has not read when the abort arrives.
const guardScript = `read -r line && exit
echo "mpi: rank $1 ended or left before the end of Close" >&2
sleep 1
echo cmd=abort exitcode=1 >&3`

// Guard starts a shell that shares the connection, and aborts the job if this process ends without having finished or aborted.
//
// Hydra needs that. When a rank hangs up it kills the others on that host, tells no other host,
// and reports success if the rank has exited with 0. Without a shell, the rank goes unguarded.
func (c *Client) Guard() {
	conn, err := c.conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return
	}
	r, w, err := os.Pipe()
	if err != nil {
		return
	}
	defer r.Close()
	var pid int
	// Package exec would put the connection into blocking mode.
	_ = conn.Control(func(fd uintptr) {
		files := []uintptr{r.Fd(), uintptr(syscall.Stdout), uintptr(syscall.Stderr), fd}
		pid, _ = syscall.ForkExec("/bin/sh", []string{"sh", "-c", guardScript, "sh", fmt.Sprint(c.Rank)}, &syscall.ProcAttr{Env: os.Environ(), Files: files})
	})
	if pid <= 0 {
		w.Close()
		return
	}
	c.guard.Store(&guard{pid, w})
}

type guard struct {
	pid   int
	input *os.File
}

func (c *Client) dismissGuard() {
	if g := c.guard.Swap(nil); g != nil {
		fmt.Fprintln(g.input)
		g.input.Close()
		_, _ = syscall.Wait4(g.pid, nil, 0, nil)
	}
}
