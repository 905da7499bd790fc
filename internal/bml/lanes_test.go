package bml

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/testenv/topotest"
)

func TestPutsAndGetsKeepToTheLanesNearBothEnds(t *testing.T) {
	network := topotest.Use(t)
	processes := startJob(t, topotest.Transport, topotest.Transport)
	origin, owner := processes[0], processes[1]
	for _, c := range []struct {
		local, remote int32
		want          string
	}{{0, 0, "eth0"}, {1, 1, "eth1"}, {0, 1, "eth0 eth1"}} {
		buf, memory := network.Buffer(c.local), network.Buffer(c.remote)
		packed := register(t, owner, btl.Memory{Bytes: memory}).Key
		key, err := btl.UnpackKey(packed)
		require.NoError(t, err)
		assert.Equal(t, []string{"node0", "node1"}[c.remote], key.Device)
		r, err := origin.Unpack(1, packed)
		require.NoError(t, err)

		copy(buf, bytes.Repeat([]byte{7}, len(buf)))
		require.NoError(t, await(t, origin, func(done btl.Completion) { r.Put(buf, 0, done) }))
		require.NoError(t, await(t, origin, r.Flush))
		assert.Equal(t, c.want, network.Used(), "put %+v", c)
		clear(buf)
		require.NoError(t, await(t, origin, func(done btl.Completion) { r.Get(buf, 0, done) }))
		assert.Equal(t, c.want, network.Used(), "get %+v", c)
		assert.Equal(t, bytes.Repeat([]byte{7}, len(buf)), buf)
		r.Close()
	}
}

func TestAKeyFollowsItsPeersLanes(t *testing.T) {
	network := topotest.Use(t)
	processes := startJob(t, topotest.Transport, topotest.Transport)
	origin, buf := processes[0], network.Buffer(0)
	r := unpack(t, origin, processes[1], network.Buffer(0))
	defer r.Close()
	put := func() string {
		require.NoError(t, await(t, origin, func(done btl.Completion) { r.Put(buf, 0, done) }))
		return network.Used()
	}
	assert.Equal(t, "eth0", put())
	assert.Equal(t, `1048576 bytes of process 1: put emulated, get emulated, atomics emulated; host memory
send: eager to 69604, pipeline
put: short to 69616, pipeline
get: short to 1000, pipeline
lane eth0: about 194 Gbit/s, near here, near there: allowed
lane eth1: about 194 Gbit/s, near here, other node there: left out
`, r.String())

	network.Slow(0)
	assert.Equal(t, "eth0 eth1", put())
}
