package proc

import (
	"errors"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// AdoptOrphans reports that macOS cannot give a process its orphaned descendants.
func AdoptOrphans() bool { return false }

func tieToParent(*syscall.SysProcAttr, syscall.Signal) {}

// living lists the processes that have not ended.
func living() []process {
	const zombie = 5 // SZOMB
	infos, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	var all []process
	for i := range infos {
		pid := int(infos[i].Proc.P_pid)
		if session, err := unix.Getsid(pid); err == nil && pid > 0 && infos[i].Proc.P_stat != zombie {
			all = append(all, process{pid: pid, parent: int(infos[i].Eproc.Ppid), session: session})
		}
	}
	return all
}

// CPUs returns how many CPUs this process may keep busy.
func CPUs() int { return runtime.NumCPU() }

// Memory returns the bytes of the machine's memory.
func Memory() int {
	size, _ := unix.SysctlUint64("hw.memsize") // every macOS has it
	return int(size)
}

// Cores fails, because macOS has no way to bind a process.
func Cores() ([][]int, error) { return nil, errors.New("macOS cannot bind a process to a core") }

// AllowedCPUs returns nil, because macOS does not say.
func AllowedCPUs() []int { return nil }

// Nodes returns nil, as for any machine with one NUMA node.
func Nodes() [][]int { return nil }

// BindThread fails, like Cores.
func BindThread([]int) error { return errors.ErrUnsupported }

func confined(_ []int, start func() error) error { return start() }

func setTimerSlack(time.Duration) (restore func()) { return func() {} }

// Exiting returns false: here the first sign of a process's end is that its sockets close.
func Exiting(int) bool { return false }

// ignoredMask returns the signals that the process ignores, with signal 1 as the lowest bit.
func ignoredMask() uint64 {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", syscall.Getpid())
	if err != nil {
		return 0
	}
	return uint64(info.Proc.P_sigignore)
}
