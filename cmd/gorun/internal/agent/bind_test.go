package agent

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// describedMachine has two threads on each core, numbered as Linux does on x86.
func describedMachine(sockets, nodesEach, coresEach int) (machine []proc.Core) {
	cores := sockets * nodesEach * coresEach
	for c := range cores {
		machine = append(machine, proc.Core{CPUs: []int{c, c + cores}, Node: c / coresEach, Socket: c / coresEach / nodesEach})
	}
	return machine
}

func TestBind(t *testing.T) {
	small, large := describedMachine(1, 1, 4), describedMachine(2, 2, 3)
	// A batch system has given the job one core of one socket and all of the other.
	uneven := large[5:]
	oneNode := describedMachine(2, 1, 2)
	for i := range oneNode {
		oneNode[i].Node = 0
	}
	for _, c := range []struct {
		machine []proc.Core
		to      proto.Unit
		count   int
		want    string // each rank's CPUs, or "all"
	}{
		{small, proto.BindShare, 0, "all"},
		{small, proto.BindShare, 0, "0-1,4-5 2-3,6-7"},
		{small, proto.BindShare, 0, "0,4 1,5 2-3,6-7"},
		{small, proto.BindShare, 0, "0,4 1,5 2,6 3,7"},
		{small, proto.BindShare, 0, "0 4 1,5 2 6 3,7"},
		{small, proto.BindShare, 0, "0 4 1 5 2 6 3 7"},
		{small, proto.BindShare, 0, strings.Repeat("all ", 9)},
		{small, proto.BindShare, 0, strings.Repeat("0 4 1 5 2 6 3 7 ", 2)},
		{small, proto.BindNone, 0, "all all"},
		{small, proto.BindThread, 1, "0 4 1"},
		{small, proto.BindThread, 4, "0-1,4-5 2-3,6-7"},
		{small, proto.BindCore, 1, "0,4 1,5 2,6 3,7 0,4"},
		{small, proto.BindCore, 3, "0-2,4-6 0-2,4-6"},
		{large, proto.BindCore, 2, "0-1,12-13 3-4,15-16 6-7,18-19 9-10,21-22"},
		{large, proto.BindCore, 2, "0-1,12-13 2-3,14-15 4-5,16-17 6-7,18-19 8-9,20-21"},
		{large, proto.BindCore, 4, "0-3,12-15 6-9,18-21"},
		{large, proto.BindCore, 4, "0-3,12-15 4-7,16-19 8-11,20-23"},
		{large, proto.BindNode, 0, "0-2,12-14 3-5,15-17 6-8,18-20 9-11,21-23"},
		{large, proto.BindNode, 0, "0-2,12-14 6-8,18-20"},
		{large, proto.BindSocket, 0, "0-5,12-17"},
		{large, proto.BindSocket, 0, "0-5,12-17 0-5,12-17 6-11,18-23 6-11,18-23"},
		{uneven, proto.BindSocket, 0, "6-11,18-23 6-11,18-23"},
		{uneven, proto.BindSocket, 0, "5,17 " + strings.Repeat("6-11,18-23 ", 6)},
		{oneNode, proto.BindNode, 0, "0-7 0-7"},
		{oneNode, proto.BindSocket, 0, "0-1,4-5 2-3,6-7"},
	} {
		want := strings.Fields(c.want)
		sets, err := bind(proto.Binding{To: c.to, Count: c.count}, len(want), c.machine)
		require.NoError(t, err)
		var got []string
		for _, cpus := range sets {
			if cpus == nil {
				got = append(got, "all")
			} else {
				got = append(got, ranges(cpus))
			}
		}
		assert.Equal(t, want, got, "unit %d, count %d", c.to, c.count)
	}
	_, err := bind(proto.Binding{To: proto.BindCore, Count: 5}, 1, small)
	assert.ErrorContains(t, err, "5 cores, and gorun may use only 4")
}

func TestDescribePlace(t *testing.T) {
	machine := describedMachine(2, 2, 3)
	assert.Equal(t, "socket 0-1, NUMA node 1-2, CPU 5-6,17", describePlace([]int{5, 17, 6}, machine))
	assert.Equal(t, "not bound", describePlace(nil, machine))
}
