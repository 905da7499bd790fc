//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// confine runs a command under one of a container's restrictions.
func confine(how string, command []string) error {
	runtime.LockOSThread()
	switch name, value, _ := strings.Cut(how, "="); name {
	case "shm":
		check(get(os.Readlink("/proc/self/ns/mnt")) != get(os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", os.Getppid()))), "the mounts are not this process's own")
		must(unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "size="+value))
	case "one-cpu":
		var allowed, one unix.CPUSet
		must(unix.SchedGetaffinity(0, &allowed))
		for cpu := 0; one.Count() == 0; cpu++ {
			if allowed.IsSet(cpu) {
				one.Set(cpu)
			}
		}
		must(unix.SchedSetaffinity(0, &one))
	case "files":
		n := uint64(get(strconv.Atoi(value)))
		must(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: n, Max: n}))
	case "no-process-vm":
		deny(unix.SYS_PROCESS_VM_READV)
		deny(unix.SYS_PROCESS_VM_WRITEV)
		_, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0)
		check(errors.Is(err, unix.EPERM), "the filter has no effect")
	case "no-memfd":
		deny(unix.SYS_MEMFD_CREATE)
	case "namespaces":
		return runInNamespaces(get(strconv.Atoi(value)), command)
	default:
		return fmt.Errorf("unknown restriction %q", how)
	}
	return syscall.Exec(command[0], command, os.Environ())
}

// runInNamespaces runs a command in new user and PID namespaces, where this user has the given id.
func runInNamespaces(user int, command []string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Getegid(), Size: 1}},
	}
	return cmd.Run()
}

// deny makes a system call fail with EPERM on all threads, as a container runtime's seccomp profile does.
func deny(call uint32) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	must(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	check(errno == 0, "install a seccomp filter: %v", errno)
}
