package proc

import "time"

// A Usage sums up what some processes use.
type Usage struct {
	// CPU includes the time of the children that they have collected.
	CPU time.Duration
	// Memory is the bytes that are resident, apart from those of mapped files.
	Memory  int
	Threads int
	// Stopped says that one of them is.
	Stopped bool
}

// Children lists the living children of a process.
func Children(pid int) (children []int) {
	for _, p := range living() {
		if p.parent == pid {
			children = append(children, p.pid)
		}
	}
	return children
}

// Tree returns the living children of each process.
func Tree() map[int][]int {
	children := map[int][]int{}
	for _, p := range living() {
		children[p.parent] = append(children[p.parent], p.pid)
	}
	return children
}

// Descendants lists the living processes that descend from one.
func Descendants(pid int) []int {
	children, family := Tree(), []int{pid}
	for i := 0; i < len(family); i++ {
		parent := family[i]
		family = append(family, children[parent]...)
		delete(children, parent) // the list is not of one moment, and so may have a cycle
	}
	return family[1:]
}
