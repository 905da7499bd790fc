package tcp

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// liveBytes leaves out the buffers that a module's connections share.
func (h *hub) liveBytes() int {
	for _, m := range h.modules {
		m.buffers = buffers{}
	}
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // a sync.Pool takes two
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// flood sends more than the largest read takes.
func (h *hub) flood(from *module, to btl.PeerID) {
	ep, want := from.endpoints[to], h.got+16
	for range 16 {
		h.until(func() bool { return ep.Reserve(maxMessage) != nil })
		ep.Commit(1)
	}
	from.Push()
	h.until(func() bool { return h.got == want })
}

func TestIdleConnectionsKeepNoBuffers(t *testing.T) {
	const spokes = 16
	for tls, limit := range map[string]int{"0": 2 << 10, "1": 64 << 10} {
		h := newHub(t, spokes, settings.Values{settings.TLS: tls})
		before := h.liveBytes()
		for id := range btl.PeerID(spokes) {
			h.flood(h.module, id+1)
			h.flood(h.modules[id+1], 0)
		}
		assert.Less(t, h.buffers.spareBytes, 1<<20, "one connection after the other uses the same buffers")
		grown := (h.liveBytes() - before) / (2 * spokes)
		t.Logf("with TLS=%s, each end has grown by %d bytes", tls, grown)
		assert.Less(t, grown, limit)
	}
}

func TestManyConnectionsBreakAtOnce(t *testing.T) {
	const spokes = 12
	h := newHub(t, spokes, nil)
	var want []btl.PeerID
	for id := btl.PeerID(1); id <= spokes-2; id++ {
		require.NoError(t, h.endpoints[id].home.fd.Shutdown())
		want = append(want, id, 0)
	}
	h.until(func() bool { return len(h.lost) == len(want) })
	assert.ElementsMatch(t, want, h.lost)
	assert.ElementsMatch(t, []*conn{h.endpoints[spokes-1].home, h.endpoints[spokes].home}, h.live)
	h.hear(spokes-1, 1)
	h.hear(spokes, 1)
}
