package proc

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
)

// A Core is some hardware threads and their place in the machine, by the system's numbers.
type Core struct {
	CPUs         []int
	Socket, Node int
}

// Topology is Cores with their places. Within a socket, a NUMA node's cores stand together.
func Topology() ([]Core, error) {
	cores, err := Cores()
	return locate(os.DirFS("/"), cores), err
}

// locate puts a core that the system does not describe on socket 0 and node 0.
func locate(root fs.FS, cores [][]int) (all []Core) {
	for _, cpus := range cores {
		c, dir := Core{CPUs: cpus}, fmt.Sprintf("sys/devices/system/cpu/cpu%d/", cpus[0])
		socket, _ := fs.ReadFile(root, dir+"topology/physical_package_id")
		_, _ = fmt.Sscanf(string(socket), "%d", &c.Socket)
		if links, _ := fs.Glob(root, dir+"node*"); links != nil {
			_, _ = fmt.Sscanf(path.Base(links[0]), "node%d", &c.Node)
		}
		all = append(all, c)
	}
	slices.SortStableFunc(all, func(a, b Core) int { return cmp.Or(a.Socket-b.Socket, a.Node-b.Node) })
	return all
}
