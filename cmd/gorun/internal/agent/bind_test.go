package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"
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
