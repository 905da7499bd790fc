package main

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAJobThatCannotRunIsRefused(t *testing.T) {
	for _, s := range []shape{{0, 0}, {-4, 2}, {8, 1}, {3, 4}} {
		assert.ErrorContains(t, s.check(), "at least two hosts, and a rank for each")
	}
	assert.Error(t, shape{math.MaxInt, 2}.check())
	s := shape{10000, 100}
	assert.NoError(t, s.fits(20000, 65530, 12<<30))
	assert.ErrorContains(t, s.fits(1024, 65530, 12<<30), "ulimit -n is 1024")
	assert.ErrorContains(t, s.fits(20000, 30000, 12<<30), "vm.max_map_count is 30000")
	assert.ErrorContains(t, s.fits(20000, 65530, 1<<30), "the available memory is 1024")
}

func TestHostsHaveEvenBlocks(t *testing.T) {
	s := shape{23, 5}
	assert.Equal(t, []int{0, 5, 10, 14, 19, 23}, []int{s.first(0), s.first(1), s.first(2), s.first(3), s.first(4), s.first(5)})
}
