//go:build ucx && cgo && linux

package ucx

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

// UCX 1.13 aborts if it closes an endpoint whose request for a connection waits on a lane of datagrams.
func TestAConnectionThatIsBeingMadeCanBeDroppedOverVerbs(t *testing.T) {
	testenv.Verbs(t)
	t.Setenv("UCX_KEEPALIVE_INTERVAL", "20s") // which asks for such a lane
	p := newPair(t)
	require.NoError(t, p.b.Close())
	p.conn(p.a, p.b).say("unheard")
	p.a.Drop(1, errHungUp)
	p.until(func() bool { return p.a.lost[1] != nil && p.a.idle() })
}
