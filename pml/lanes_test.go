package pml

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/topotest"
)

func TestAMessageKeepsToTheLanesNearBothBuffers(t *testing.T) {
	for _, how := range []string{"auto", "put"} {
		t.Run(how, func(t *testing.T) {
			network := topotest.Use(t)
			values := settings.Values{settings.BTL: topotest.Transport, settings.Rendezvous: how}
			from, to := newSide(t, 0, values), newSide(t, 1, values)
			introduce(t, from, to)
			for _, c := range []struct {
				sender, receiver int32
				want             string
			}{{0, 0, "eth0"}, {1, 1, "eth1"}, {0, 1, "eth0 eth1"}, {1, 0, "eth0 eth1"}} {
				send, m := from.send(to, "", network.Buffer(c.sender)), to.next()
				var receive *Request
				to.do(func() { receive = m.Receive(network.Buffer(c.receiver)) })
				require.NoError(t, to.wait(receive))
				require.NoError(t, from.wait(send))
				assert.Equal(t, c.want, network.Used(), "%+v", c)
			}
		})
	}
}

// Listing them can be costly: UCX has to print the endpoint, and that has to be parsed.
func TestAnEagerMessageDoesNotListTheLanes(t *testing.T) {
	r := newRig(t, 2, 1<<20, 0, 1)
	_, err := r.layers[0].Context(1).Send(1, Envelope{}, []byte{1})
	require.NoError(t, err)
	assert.Len(t, r.wires[0].queue, 1)
	assert.False(t, r.wires[0].listed)
}
