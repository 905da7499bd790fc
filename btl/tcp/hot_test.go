package tcp

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A hub is module 0, connected to each of the others. The test's goroutine polls them.
type hub struct {
	*testing.T
	*module
	modules []*module
	got     int
	lost    []btl.PeerID
	woken   chan struct{}
}

func newHub(t *testing.T, spokes int, values settings.Values) *hub {
	h := &hub{T: t, woken: make(chan struct{}, 1)}
	router := new(btl.Router)
	router.Handle(1, func(btl.PeerID, []byte) error {
		h.got++
		return nil
	})
	for id := range btl.PeerID(spokes + 1) {
		m, err := open(btl.Config{
			Self: id, Secret: testSecret, Settings: values, Router: router,
			Fail: func(peer btl.PeerID, _ error) { h.lost = append(h.lost, peer) },
			Wake: func() {
				if id == 0 {
					select {
					case h.woken <- struct{}{}:
					default:
					}
				}
			},
		})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, m.Close()) })
		h.modules = append(h.modules, m.(*module))
	}
	h.module = h.modules[0]
	for id := 1; id <= spokes; id++ {
		h.hear(id, 1)
	}
	return h
}

func (h *hub) until(done func() bool) {
	h.Helper()
	for deadline := time.Now().Add(patience); !done(); {
		for _, m := range h.modules {
			m.Poll()
		}
		require.True(h, time.Now().Before(deadline), "stuck")
	}
}

func (h *hub) send(from int) {
	ep, err := h.modules[from].Connect(btl.Peer{Address: h.Address()})
	require.NoError(h, err)
	ep.Reserve(1)
	ep.Commit(1)
	h.modules[from].Push()
}

// hear has the hub receive n messages, one at a time.
func (h *hub) hear(from, n int) {
	for range n {
		want := h.got + 1
		h.send(from)
		h.until(func() bool { return h.got == want })
	}
}

func (h *hub) makesHot(id btl.PeerID) {
	h.hear(int(id), 2*hotAfter)
	require.Same(h, h.endpoints[id].home, h.hot)
}

// sleep arms the hub, and expects f to wake it.
func (h *hub) sleep(f func()) {
	h.Helper()
	select {
	case <-h.woken:
	default:
	}
	require.True(h, h.Arm())
	f()
	select {
	case <-h.woken:
	case <-time.After(patience):
		h.Fatal("not woken")
	}
	h.Disarm()
}

// eachWayToPoll runs a test with few enough connections to be scanned, and with more.
func eachWayToPoll(t *testing.T, test func(*hub)) {
	t.Run("scan", func(t *testing.T) { test(newHub(t, scanUpTo, nil)) })
	t.Run("set", func(t *testing.T) { test(newHub(t, scanUpTo+1, nil)) })
}

func TestTheHotConnectionFollowsTheTraffic(t *testing.T) {
	eachWayToPoll(t, func(h *hub) {
		h.makesHot(1)
		h.hear(2, 1)
		assert.Same(h, h.endpoints[1].home, h.hot)
		h.makesHot(2)
		h.hear(1, 1)
	})
	h := newHub(t, 3, nil)
	h.makesHot(1)
	for range hotAfter {
		h.hear(2, 1)
		h.hear(3, 1)
	}
	assert.Nil(t, h.hot)
}

func TestTheHotConnectionWakesASleeper(t *testing.T) {
	eachWayToPoll(t, func(h *hub) {
		h.makesHot(1)
		h.sleep(func() { h.send(1) })
	})
}

func TestRoomAtAStuckHotConnectionWakesASleeper(t *testing.T) {
	eachWayToPoll(t, func(h *hub) {
		h.makesHot(1)
		c, want := h.hot, h.got
		for ; c.Reserve(maxMessage) != nil; want++ {
			c.Commit(1)
		}
		require.True(h, c.stuck)
		h.sleep(func() {
			for deadline := time.Now().Add(patience); len(h.woken) == 0 && time.Now().Before(deadline); {
				h.modules[1].Poll()
			}
		})
		h.until(func() bool { return h.got == want })
	})
}

func TestALostHotConnectionLeavesTheOthers(t *testing.T) {
	eachWayToPoll(t, func(h *hub) {
		h.makesHot(1)
		require.NoError(h, h.modules[1].live[0].fd.Shutdown())
		h.until(func() bool { return len(h.lost) == 2 })
		assert.ElementsMatch(h, []btl.PeerID{0, 1}, h.lost)
		h.makesHot(2)
	})
}
