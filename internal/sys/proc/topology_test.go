package proc

import (
	"fmt"
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestCoresOfOneNodeStandTogether(t *testing.T) {
	// Some firmware numbers the CPUs round the nodes.
	root := fstest.MapFS{}
	for cpu, node := range []int{0, 11, 2, 0, 11, 2} {
		dir := fmt.Sprintf("sys/devices/system/cpu/cpu%d/", cpu)
		root[dir+"topology/physical_package_id"] = &fstest.MapFile{Data: fmt.Appendln(nil, node%2)}
		root[fmt.Sprint(dir, "node", node)] = &fstest.MapFile{Mode: fs.ModeDir}
	}
	assert.Equal(t, []Core{{[]int{0}, 0, 0}, {[]int{3}, 0, 0}, {[]int{2}, 0, 2}, {[]int{5}, 0, 2}, {[]int{1}, 1, 11}, {[]int{4}, 1, 11}},
		locate(root, [][]int{{0}, {2}, {3}, {5}, {1}, {4}}))
	assert.Equal(t, []Core{{CPUs: []int{0, 1}}}, locate(fstest.MapFS{}, [][]int{{0, 1}}))
}
