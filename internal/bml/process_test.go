package bml

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/settings"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// startJob starts a process for each list of transports. The test holds the first one's lock.
func startJob(t *testing.T, transports ...string) []*Process {
	t.Setenv("UCX_TLS", "tcp,self")
	t.Setenv("UCX_NET_DEVICES", "lo")
	var processes []*Process
	var entries []directory.Entry
	for i, list := range transports {
		n, err := Open(Config{
			Self: btl.PeerID(i), Ranks: len(transports), Host: "here", InProcess: true, Settings: settings.Values{settings.BTL: list},
		})
		require.NoError(t, err)
		processes, entries = append(processes, n), append(entries, n.Entry())
		t.Cleanup(func() { assert.NoError(t, n.Close()) })
	}
	for _, n := range processes {
		n.Start(directory.NewTable(entries).Directory())
	}
	processes[0].Engine.Lock()
	t.Cleanup(processes[0].Engine.Unlock)
	return processes
}

func locked(n *Process, f func()) {
	n.Engine.Lock()
	defer n.Engine.Unlock()
	f()
}

// await starts an operation on a locked process and returns its result.
func await(t *testing.T, n *Process, start func(btl.Completion)) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var c progress.Counter
	c.Add(1)
	start(&c)
	require.NoError(t, n.Engine.Await(ctx, &c, progress.Label("an operation")))
	return c.TakeErr()
}

func TestTheMostExclusiveSharedTransportWins(t *testing.T) {
	if !available("sm") {
		t.Skip("this system has one transport between processes")
	}
	n := startJob(t, "sm,tcp", "tcp,sm", "tcp", "self")[0]
	for id, want := range []string{"self", "sm", "tcp", ""} {
		assert.Equal(t, want, n.Peer(btl.PeerID(id)).TransportName())
	}
	assert.ErrorIs(t, n.Peer(3).Err(), btl.ErrUnreachable)
	assert.ErrorContains(t, n.Peer(3).Err(), "rank 3 on host here")
}

func TestConnectionsAreLazy(t *testing.T) {
	processes := startJob(t, "tcp", "tcp", "tcp")
	n := processes[0]
	_, err := n.Register(btl.Memory{Bytes: make([]byte, 8)})
	require.NoError(t, err)
	_, err = n.Introduce(processes[2].Address())
	require.NoError(t, err)
	assert.NoError(t, n.Lost(2))
	assert.Empty(t, n.peers)

	r := unpack(t, n, processes[1], make([]byte, 8))
	require.NoError(t, await(t, n, func(done btl.Completion) { r.Get(make([]byte, 8), 0, done) }))
	assert.Len(t, n.peers, 1)
	assert.Same(t, r.Peer, n.Peer(1))
	locked(processes[2], func() { assert.Empty(t, processes[2].peers) })
}
