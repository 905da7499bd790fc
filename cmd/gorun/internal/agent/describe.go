package agent

import (
	"cmp"
	"debug/buildinfo"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// describeRanks asks the ranks what they wait for, and answers for those that cannot be asked.
func (a *agent) describeRanks(serial int) {
	var finder programFinder
	for _, r := range a.ranks {
		d := boot.Description{Serial: serial}
		switch {
		case r.status != nil && (r.conn == nil || r.hungUp):
			continue // gorun knows how it has ended
		case r.conn == nil:
			d.Text, d.Pid = "has not called Init", finder.programUnder(r.pid)
		case r.hungUp:
			d.Text = "has left the library and is still running"
		case !r.welcomed && !a.worker.isChosen():
			d.Text = boot.WaitingForRanks
		case !r.welcomed:
			d.Text = "waiting in Init for the DPU worker to start"
		default:
			r.conn.Send(boot.Describe{Serial: serial})
			d.Pending = true
		}
		a.fromRank(r, d)
	}
}

// programPid is for a rank that has connected. Where the system does not say who has, the process that was started has to do.
func (r *rank) programPid() int { return cmp.Or(r.program, r.pid) }

// A programFinder looks behind the wrappers of ranks that have not connected.
type programFinder struct {
	// children is nil until it is first needed.
	children map[int][]int
}

// programUnder returns the first process, from pid down, that is built with the library. If there is none, it returns the
// last of the line of only children, which is what the others most likely wait for.
func (f *programFinder) programUnder(pid int) int {
	if f.children == nil {
		f.children = proc.Tree()
	}
	last := pid
	for family := []int{pid}; len(family) > 0; family = family[1:] {
		next := family[0]
		if usesLibrary(next) {
			return next
		}
		children := f.children[next]
		delete(f.children, next) // the tree is not of one moment, and so may have a cycle
		if family = append(family, children...); next == last && len(children) == 1 {
			last = children[0]
		}
	}
	return last
}

func usesLibrary(pid int) bool {
	exe, err := os.Open(fmt.Sprintf("/proc/%d/exe", pid))
	if err != nil {
		return false
	}
	defer exe.Close()
	info, err := buildinfo.Read(exe)
	return err == nil && slices.ContainsFunc(append(info.Deps, &info.Main), func(m *debug.Module) bool { return m.Path == settings.Module })
}
