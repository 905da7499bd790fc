package proc

import (
	"fmt"
	"math"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestQuota(t *testing.T) {
	for want, files := range map[int]map[string]string{
		math.MaxInt: {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "max 100000\n"},
		1:           {"proc/self/cgroup": "0::/not/mounted\n", "sys/fs/cgroup/cpu.max": "50000 100000\n"},
		3:           {"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/cpu.max": "800000 100000\n", "sys/fs/cgroup/a/cpu.max": "250000 100000\n"},
		4: {
			"proc/self/cgroup":                      "5:memory:/m\n4:cpu,cpuacct:/a\n",
			"sys/fs/cgroup/cpu/a/cpu.cfs_quota_us":  "400000\n",
			"sys/fs/cgroup/cpu/a/cpu.cfs_period_us": "100000\n",
		},
	} {
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, want, quota(root))
	}
}

func TestCoresAreGroupedByThreadsAndOrderedBySocket(t *testing.T) {
	root := fstest.MapFS{}
	for cpu, siblings := range []string{"0,4", "1,5", "2-3", "2-3", "0,4", "1,5"} {
		dir := fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/", cpu)
		root[dir+"thread_siblings_list"] = &fstest.MapFile{Data: []byte(siblings + "\n")}
		root[dir+"physical_package_id"] = &fstest.MapFile{Data: []byte{"010001"[cpu], '\n'}}
	}
	assert.Equal(t, [][]int{{0, 4}, {2, 3}, {5}}, cores(root, []int{0, 2, 3, 4, 5}))
	assert.Equal(t, [][]int{{0, 4}, {2}, {1}}, cores(root, []int{0, 1, 2, 4}))
	assert.Equal(t, [][]int{{0}, {4}}, cores(fstest.MapFS{}, []int{0, 4}))
}
