//go:build linux

package launch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

func TestADenseExchangeAddsLittleToEachRank(t *testing.T) {
	testenv.Memory(t, 2)
	const ranks = 64
	// The rounds would fill a ring for each pair, if there were one.
	lines := launch(t, "-n", fmt.Sprint(ranks), filepath.Join(bin, "dense"), "40").ends(0).stdout.lines()
	require.Len(t, lines, ranks)
	var memory, pageTables, descriptors int
	for _, line := range lines {
		var m, p, d int
		_, err := fmt.Sscan(line, &m, &p, &d)
		require.NoError(t, err)
		memory, pageTables, descriptors = memory+m, pageTables+p, max(descriptors, d)
	}
	t.Logf("each rank has %d KiB more memory, %d KiB more page tables, and up to %d more descriptors", memory/ranks, pageTables/ranks, descriptors)
	assert.LessOrEqual(t, memory/ranks, 3<<10)
	assert.LessOrEqual(t, pageTables/ranks, 2*ranks*os.Getpagesize()>>10, "two pages for each peer")
	assert.LessOrEqual(t, descriptors, 2*(ranks-1))
}
