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
}

func readProcess(pid int) process {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	text := string(stat)
	// The name is in parentheses, and may itself have some.
	start, end := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
	const parent = 1
	fields := strings.Fields(text[end+1:])
	if start < 0 || end < start || len(fields) <= parent {
		return process{}
	}
	p := process{name: text[start+1 : end]}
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
