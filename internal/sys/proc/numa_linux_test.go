package proc

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestNodesHoldTheAllowedCPUs(t *testing.T) {
	machine := func(lists ...string) fstest.MapFS {
		root := fstest.MapFS{}
		for node, list := range lists {
			root[fmt.Sprintf("sys/devices/system/node/node%d/cpulist", node)] = &fstest.MapFile{Data: []byte(list + "\n")}
		}
		return root
	}
	all := []int{0, 1, 2, 3, 4, 5, 6, 7}
	assert.Equal(t, [][]int{{0, 1, 4, 5}, {2, 3, 6, 7}}, nodes(machine("0-1,4-5", "2-3,6-7"), all))
	assert.Equal(t, [][]int{{0, 2}, {1, 3}}, nodes(machine("1,3", "", "0,2"), all), "a node may have only memory")
	assert.Equal(t, [][]int{{5, 6}}, nodes(machine("0-3", "4-7"), []int{5, 6}))
	assert.Nil(t, nodes(machine("0-7"), all))
	assert.Nil(t, nodes(machine(), all))
}

func TestBindThread(t *testing.T) {
	cores, err := Cores()
	require.NoError(t, err)
	cpu := cores[len(cores)-1][0]
	var got, want unix.CPUSet
	want.Set(cpu)
	done := make(chan struct{})
	go func() {
		defer close(done)
		assert.NoError(t, BindThread([]int{cpu}))
		assert.NoError(t, unix.SchedGetaffinity(0, &got))
	}()
	<-done
	assert.Equal(t, want, got)
	after, err := Cores()
	require.NoError(t, err)
	assert.Equal(t, cores, after, "other goroutines keep their CPUs")
}
