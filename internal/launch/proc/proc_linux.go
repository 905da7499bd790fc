package proc

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// AdoptOrphans makes the caller the parent of every descendant that loses its own,
// so that it has descendants exactly as long as it has children. It reports success.
func AdoptOrphans() bool {
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil
}

func tieToParent(attr *syscall.SysProcAttr, sig syscall.Signal) { attr.Pdeathsig = sig }

// slacken sets the timer slack that the caller's children inherit, until restore is called.
// It is only a tuning, so a refusal is ignored.
func slacken(slack time.Duration) (restore func()) {
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0)
	return func() {
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) // zero means the thread's default
		runtime.UnlockOSThread()
	}
}

// living lists the processes that have not ended.
func living() []process {
	entries, _ := os.ReadDir("/proc")
	var all []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err != nil {
			continue
		}
		// The fields follow the command's name, which may hold anything.
		fields := string(stat[bytes.LastIndexByte(stat, ')')+1:])
		p := process{pid: pid}
		var state string
		var group int
		if _, err := fmt.Sscan(fields, &state, &p.parent, &group, &p.session); err == nil && !ended(pid, state) {
			all = append(all, p)
		}
	}
	return all
}

// ended tells a zombie from a process whose first thread alone has exited.
func ended(pid int, state string) bool {
	if state != "Z" {
		return false
	}
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	return len(threads) <= 1
}
