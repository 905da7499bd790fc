package mpi

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCompleteDims(t *testing.T) {
	for _, c := range []struct {
		size        int
		given, want []int
	}{
		{6, []int{0, 0}, []int{3, 2}}, {7, []int{0, 0}, []int{7, 1}}, {6, []int{0, 3, 0}, []int{2, 3, 1}},
		{72, []int{0, 0}, []int{9, 8}}, {360, []int{0, 0, 0}, []int{9, 8, 5}}, {4096, []int{0, 0, 0}, []int{16, 16, 16}},
		{1, []int{}, []int{}}, {2, nil, nil}, {7, []int{0, 3}, nil}, {8, []int{2, 2}, nil}, {4, []int{-2, -2}, nil},
	} {
		got, err := completeDims(c.given, c.size)
		assert.Equal(t, c.want, got, "%d ranks on %v", c.size, c.given)
		assert.Equal(t, c.want == nil, err != nil, "%d ranks on %v", c.size, c.given)
	}
}
