package agent

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
)

func TestShares(t *testing.T) {
	cores := [][]int{{0, 4}, {1, 5}, {2, 6}, {3, 7}}
	for ranks, want := range map[int][][]int{
		1:  {nil},
		2:  {{0, 4, 1, 5}, {2, 6, 3, 7}},
		3:  {{0, 4}, {1, 5}, {2, 6, 3, 7}},
		4:  cores,
		6:  {{0}, {4}, {1, 5}, {2}, {6}, {3, 7}},
		8:  {{0}, {4}, {1}, {5}, {2}, {6}, {3}, {7}},
		9:  make([][]int, 9),
		16: {{0}, {4}, {1}, {5}, {2}, {6}, {3}, {7}, {0}, {4}, {1}, {5}, {2}, {6}, {3}, {7}},
	} {
		assert.Equal(t, want, shares(cores, ranks), "%d ranks", ranks)
	}
}

func TestOnlyABindingThatWasAskedForCanFail(t *testing.T) {
	denied := func() ([][]int, error) { return nil, os.ErrPermission }
	sets, err := bind(proto.BindShare, 2, denied)
	require.NoError(t, err)
	assert.Equal(t, [][]int{nil, nil}, sets)
	_, err = bind(proto.BindCore, 2, denied)
	assert.ErrorIs(t, err, os.ErrPermission)
}
