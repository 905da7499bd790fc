// Package caller checks that a transport serves a member of the job whose address it has yet to learn, as a DPU
// worker's transports must. Package btltest does not ask that of a program's own transport.
package caller

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

const tag btl.Tag = 0x80

// A process is a module whose Lookup knows nobody.
type process struct {
	btl.Module
	peer btl.Peer
	sent int
	got  []string
}

func open(t *testing.T, f btl.Factory, id, other btl.PeerID) *process {
	p, router := &process{peer: btl.Peer{ID: id, Host: "here"}}, new(btl.Router)
	router.Handle(tag, func(from btl.PeerID, msg []byte) error {
		require.Equal(t, other, from)
		p.got = append(p.got, string(msg))
		return nil
	})
	var err error
	p.Module, err = f.Open(btl.Config{
		Self: id, Host: p.peer.Host, Requested: true, Secret: [32]byte{1}, Router: router, Wake: func() {},
		Lookup: func(btl.PeerID) (btl.Peer, bool) { return btl.Peer{}, false },
		Fail:   func(peer btl.PeerID, cause error) { t.Fatalf("%d lost %d: %v", id, peer, cause) },
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	p.peer.Address = p.Address()
	return p
}

// send sends the next number, if there is room and it is below limit.
func (p *process) send(ep btl.Endpoint, limit int) {
	if p.sent == limit {
		return
	}
	msg := strconv.Itoa(p.sent)
	if b := ep.Reserve(len(msg)); b != nil {
		copy(b, msg)
		ep.Commit(tag)
		p.Push()
		p.sent++
	}
}

// Unknown has a rank send to a worker that cannot look it up. The worker connects back in the middle of that stream.
func Unknown(t *testing.T, f btl.Factory) {
	const before, count = 10, 200
	rank, worker := open(t, f, 3, 1000), open(t, f, 1000, 3)
	toWorker, err := rank.Connect(worker.peer)
	require.NoError(t, err)
	var toRank btl.Endpoint
	for deadline := time.Now().Add(time.Minute); len(worker.got) < count || len(rank.got) < count; {
		require.True(t, time.Now().Before(deadline), "the worker has %d messages, and the rank %d", len(worker.got), len(rank.got))
		if toRank != nil {
			rank.send(toWorker, count)
			worker.send(toRank, count)
		} else if rank.send(toWorker, count/2); len(worker.got) >= before {
			toRank, err = worker.Connect(rank.peer)
			require.NoError(t, err)
		}
		rank.Poll()
		worker.Poll()
	}
	var want []string
	for i := range count {
		want = append(want, strconv.Itoa(i))
	}
	require.Equal(t, want, worker.got)
	require.Equal(t, want, rank.got)
}
