package join

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
)

func quiet(string) {}

// lead starts node 0, and returns a function that makes the other nodes' seats.
func lead(t *testing.T, nodes int) (*Coordinator, func(node int) *Seat) {
	first := &Seat{Channel: ours, Nodes: nodes, Workers: 1, Name: "h0", Coordinator: "127.0.0.1:0"}
	c, err := first.Lead(nil, quiet)
	require.NoError(t, err)
	t.Cleanup(c.listener.Close)
	first.Coordinator = c.listener.socket.Addr().String()
	return c, func(node int) *Seat {
		s := *first
		s.Node, s.Name = node, fmt.Sprint("h", node)
		return &s
	}
}

func (c *Coordinator) awaitSeat(t *testing.T, node int) {
	require.Eventually(t, func() (seated bool) {
		c.locked(func() { seated = c.seated[node] > 0 })
		return seated
	}, time.Minute, time.Millisecond)
}

func TestAThousandNodesHearWhoIsMissing(t *testing.T) {
	t.Parallel()
	c, seat := lead(t, 1010)
	const want = "waited 1s in vain (--join-timeout) for node 7, node 8, node 1002 to node 1009\nthese nodes have come: 0 (h0), 1 (h1),"
	var members sync.WaitGroup
	for node := 1; node < 1002; node++ {
		if node != 7 && node != 8 {
			members.Go(func() {
				_, err := seat(node).Join(t.Context(), quiet)
				assert.ErrorContains(t, err, want)
			})
		}
	}
	for node := 1; node < 1002; node++ {
		if node != 7 && node != 8 {
			c.awaitSeat(t, node)
		}
	}
	c.locked(func() { c.timeUp(time.Second) })
	_, err := c.Gather(t.Context())
	c.Close(proto.AsExitError(err))
	members.Wait()
}

func TestAnotherReleaseIsRefused(t *testing.T) {
	t.Parallel()
	c, seat := lead(t, 2)
	g := seat(1).greeting()
	g.Member.Release = "v0.0.1"
	conn, err := ours.Dial(t.Context(), []string{c.seat.Coordinator}, g)
	require.NoError(t, err)
	defer conn.Close()
	_, err = c.Gather(t.Context())
	assert.ErrorContains(t, err, "the releases of gorun differ")
	assert.ErrorContains(t, err, "node 1 (h1) has v0.0.1")
}

// A host that crashes leaves a connection that is open and silent.
func TestANodeTakesTheSeatOfItsSilentSelf(t *testing.T) {
	t.Parallel()
	c, seat := lead(t, 2)
	crashed, err := ours.Dial(t.Context(), []string{c.seat.Coordinator}, seat(1).greeting())
	require.NoError(t, err)
	defer crashed.Close()
	c.awaitSeat(t, 1)
	again := seat(1)
	again.Name = "H0"
	m, err := again.Join(t.Context(), quiet)
	require.NoError(t, err)
	defer m.leave()
	nodes, err := c.Gather(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []Node{{Name: "h0#0"}, {Name: "H0#1"}}, nodes)
}
