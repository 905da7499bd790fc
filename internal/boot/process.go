package boot

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// A process is what Linux's /proc/PID/stat says of one. It is zero if that cannot be read.
type process struct {
	name   string
	parent int
	ended  bool
}

func readProcess(pid int) process {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	text := string(stat)
	// The name is in parentheses, and may itself have some.
	start, end := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
	const state, parent, threads = 0, 1, 17
	fields := strings.Fields(text[end+1:])
	if start < 0 || end < start || len(fields) <= threads {
		return process{}
	}
	// A process whose first thread has exited also shows as a zombie.
	p := process{name: text[start+1 : end], ended: fields[state] == "Z" && fields[threads] == "1"}
	p.parent, _ = strconv.Atoi(fields[parent])
	return p
}

// ancestor returns the nearest process above this one that has the name, or 0.
func ancestor(name string) int {
	for pid := os.Getppid(); pid > 0; {
		p := readProcess(pid)
		if p.name == name {
			return pid
		}
		pid = p.parent
	}
	return 0
}

func livingChildren(parent int) (n int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if p := readProcess(pid); p.parent == parent && !p.ended {
			n++
		}
	}
	return n
}
