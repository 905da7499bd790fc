// Package proc starts processes, binds them to CPUs and ends them, for the launcher and the other commands.
package proc

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Command describes a process to start.
type Command struct {
	Path      string
	Args, Env []string
	Dir       string
	// Files become descriptors 0, 1, 2 and so on.
	Files []*os.File
	// CPUs confines the process, unless it is empty.
	CPUs []int
	// TimerSlack, unless it is zero, is how late the process's timers may fire.
	TimerSlack time.Duration
}

// Start starts a process in a group of its own, to be collected with Reap.
// Where the system allows, it is killed when the caller dies.
func Start(c Command) (pid int, err error) {
	attr := &syscall.ProcAttr{Dir: c.Dir, Env: c.Env, Sys: &syscall.SysProcAttr{Setpgid: true}}
	tieToParent(attr.Sys, syscall.SIGKILL)
	for _, f := range c.Files {
		attr.Files = append(attr.Files, f.Fd())
	}
	err = confined(c.CPUs, func() error {
		if c.TimerSlack != 0 {
			defer setTimerSlack(c.TimerSlack)()
		}
		pid, err = syscall.ForkExec(c.Path, c.Args, attr)
		return err
	})
	// ForkExec moves a pipe above the highest of the files, which fails in this way if that is the last descriptor allowed.
	if errors.Is(err, syscall.EBADF) {
		err = syscall.EMFILE
	}
	return pid, err
}

// NewSession returns the attributes of a helper that the terminal's signals do
// not reach and that, where the system allows, gets SIGTERM when the caller dies.
func NewSession() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setsid: true}
	tieToParent(attr, syscall.SIGTERM)
	return attr
}

// Tied returns the attributes of a child that, where the system allows, is killed when the thread that starts it ends.
func Tied() *syscall.SysProcAttr {
	attr := new(syscall.SysProcAttr)
	tieToParent(attr, syscall.SIGKILL)
	return attr
}

// NewKeeper is NewSession for a helper that sees by itself when the caller dies, and only needs to be running then.
func NewKeeper() *syscall.SysProcAttr {
	attr := NewSession()
	tieToParent(attr, syscall.SIGCONT)
	return attr
}

// SignalGroup signals the process group that pid leads, if it still exists.
func SignalGroup(pid int, sig syscall.Signal) { _ = syscall.Kill(-pid, sig) }

// Reap collects every child that has ended, and reports whether others remain.
func Reap(ended func(pid int, status syscall.WaitStatus)) (more bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return false
		case pid == 0:
			return true
		default:
			ended(pid, status)
		}
	}
}

// Sweep kills every process in the session that leader started and every child
// of leader, but not the caller. It repeats, since a dying process leaves orphans.
func Sweep(leader int) {
	// A process in an uninterruptible sleep dies when it wakes, which need not be awaited.
	for deadline := time.Now().Add(2 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		killed := false
		for _, p := range living() {
			if p.pid != os.Getpid() && (p.session == leader || p.parent == leader) {
				killed = syscall.Kill(p.pid, syscall.SIGKILL) == nil || killed
			}
		}
		if !killed {
			return
		}
	}
}

type process struct{ pid, parent, session int }

// CheckExecutable returns the reason why path cannot be run, if there is one.
func CheckExecutable(path string) error {
	info, err := os.Stat(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	if info.IsDir() {
		return syscall.EISDIR
	}
	return unix.Access(path, unix.X_OK)
}

// Search looks for a program in the absolute directories of a PATH.
func Search(name, pathList string) (path string, found bool) {
	if strings.Contains(name, "/") {
		return "", false
	}
	for _, dir := range filepath.SplitList(pathList) {
		if path := filepath.Join(dir, name); filepath.IsAbs(dir) && CheckExecutable(path) == nil {
			return path, true
		}
	}
	return "", false
}
