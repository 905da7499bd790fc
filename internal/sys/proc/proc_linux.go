package proc

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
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

// setTimerSlack sets the timer slack that the caller's children inherit, until restore is called.
// It is only a tuning, so a refusal is ignored.
func setTimerSlack(slack time.Duration) (restore func()) {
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
		p := process{pid: pid}
		var state string
		var group int
		if _, err := fmt.Sscan(stat(pid), &state, &p.parent, &group, &p.session); err == nil && !ended(pid, state) {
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

// stat returns the fields of /proc/PID/stat from the state on, or "" if there is no such process.
func stat(pid int) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// They follow the command's name, which may hold anything.
	return string(text[bytes.LastIndexByte(text, ')')+1:])
}

// Exiting reports whether a process has begun to exit, and has not been collected. The kernel says
// so before it takes the process's memory and sockets away, and freeing that memory can take seconds.
func Exiting(pid int) bool {
	const flagsField, pfExiting = 6, 0x4
	fields := strings.Fields(stat(pid))
	if len(fields) <= flagsField {
		return false
	}
	flags, _ := strconv.ParseUint(fields[flagsField], 10, 32)
	return flags&pfExiting != 0
}

// ignoredMask returns the signals that the process ignores, with signal 1 as the lowest bit.
func ignoredMask() (mask uint64) {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nSigIgn:")
	_, _ = fmt.Sscanf(rest, "%x", &mask)
	return mask
}
