package window

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/rank"
)

func TestAnotherRanksLossOfItsWorkerIsAPeerFailure(t *testing.T) {
	for _, peerFailed := range []bool{true, false} {
		theirs := description{summary: summary{Failed: true, PeerFailed: peerFailed}, text: []byte("the cause")}
		err := (&Window{rank: &rank.Rank{Process: new(bml.Process)}}).readDescriptions([][]byte{theirs.bytes()}, 1)
		assert.EqualError(t, err, "on rank 0: the cause")
		assert.Equal(t, peerFailed, errors.Is(err, btl.ErrPeerFailed))
	}
}
