package window

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/btl"
)

func TestAnotherRanksLossOfItsWorkerIsAPeerFailure(t *testing.T) {
	for _, peerFailed := range []bool{true, false} {
		err := unpackFailure(0, packFailure(setUpError{"the cause", peerFailed}))
		assert.EqualError(t, err, "on rank 0: the cause")
		assert.Equal(t, peerFailed, errors.Is(err, btl.ErrPeerFailed))
	}
}
