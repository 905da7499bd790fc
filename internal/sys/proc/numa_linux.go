package proc

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// Nodes groups the CPUs that this process may use by NUMA node. It returns nil if the machine has only one node, or
// would not let a thread be bound.
func Nodes() [][]int {
	cores, err := Cores()
	if err != nil {
		return nil
	}
	return nodes(os.DirFS("/"), slices.Sorted(slices.Values(slices.Concat(cores...))))
}

func nodes(root fs.FS, cpus []int) (all [][]int) {
	lists, _ := fs.Glob(root, "sys/devices/system/node/node*/cpulist") // fails only for a bad pattern
	if len(lists) < 2 {
		return nil
	}
	for _, name := range lists {
		list, _ := fs.ReadFile(root, name) // its CPUs are then on no node
		if own := listed(string(list), cpus); own != nil {
			all = append(all, own)
		}
	}
	slices.SortFunc(all, slices.Compare)
	return all
}

// listed returns those of cpus that a list such as "0-3,8" names.
func listed(list string, cpus []int) (found []int) {
	for part := range strings.SplitSeq(list, ",") {
		var first, last int
		switch n, _ := fmt.Sscanf(part, "%d-%d", &first, &last); n {
		case 0:
			continue
		case 1:
			last = first
		}
		for _, cpu := range cpus {
			if first <= cpu && cpu <= last {
				found = append(found, cpu)
			}
		}
	}
	return found
}
