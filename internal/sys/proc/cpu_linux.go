package proc

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// CPUs returns how many CPUs this process may keep busy, by its CPU set and its quota.
// The runtime's own reckoning will not do: it never goes below two, and obeys GOMAXPROCS.
func CPUs() int { return min(runtime.NumCPU(), quota(os.DirFS("/"))) }

// quota returns the tightest limit of the process's control groups, in CPUs, rounded up.
func quota(root fs.FS) int {
	cpus := math.MaxInt
	for limit := range limits(root, "cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") {
		var allowed, period int
		if _, err := fmt.Sscan(limit, &allowed, &period); err == nil && allowed > 0 && period > 0 {
			cpus = min(cpus, (allowed+period-1)/period)
		}
	}
	return cpus
}

// Cores groups the CPUs that this process may use by the core that they share. A socket's cores stand together.
// It fails where the system would not let a process be bound to them.
func Cores() ([][]int, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	if err := unix.SchedSetaffinity(0, &allowed); err != nil {
		return nil, os.NewSyscallError("sched_setaffinity", err)
	}
	return cores(os.DirFS("/"), cpusIn(&allowed)), nil
}

// AllowedCPUs returns those that this process may run on, or nil if they are unknown.
func AllowedCPUs() []int {
	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed) // the set stays empty
	return cpusIn(&allowed)
}

func cpusIn(set *unix.CPUSet) (cpus []int) {
	for cpu, count := 0, set.Count(); len(cpus) < count; cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

func cores(root fs.FS, cpus []int) (all [][]int) {
	type core struct{ socket, firstCPU int }
	groups := map[core][]int{}
	for _, cpu := range cpus {
		// A CPU that the system does not describe is a core of its own.
		c := core{firstCPU: cpu}
		for name, to := range map[string]*int{"physical_package_id": &c.socket, "thread_siblings_list": &c.firstCPU} {
			text, _ := fs.ReadFile(root, fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/%s", cpu, name))
			_, _ = fmt.Sscanf(string(text), "%d", to)
		}
		groups[c] = append(groups[c], cpu)
	}
	inOrder := func(a, b core) int { return cmp.Or(a.socket-b.socket, a.firstCPU-b.firstCPU) }
	for _, c := range slices.SortedFunc(maps.Keys(groups), inOrder) {
		all = append(all, groups[c])
	}
	return all
}

// confined runs start on a thread bound to cpus. A child inherits the binding
// before its first instruction, which binding it afterwards could not achieve.
func confined(cpus []int, start func() error) error {
	if len(cpus) == 0 {
		return start()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before unix.CPUSet
	if err := unix.SchedGetaffinity(0, &before); err != nil {
		return os.NewSyscallError("sched_getaffinity", err)
	}
	if err := setAffinity(cpus); err != nil {
		return err
	}
	defer func() { _ = unix.SchedSetaffinity(0, &before) }()
	return start()
}

// BindThread gives the calling goroutine a thread that runs only on cpus. The thread ends with the goroutine.
func BindThread(cpus []int) error {
	runtime.LockOSThread()
	return setAffinity(cpus)
}

func setAffinity(cpus []int) error {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinity(0, &set))
}
