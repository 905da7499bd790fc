//go:build (amd64 || arm64) && !portable

package raw_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

func TestSurelyGos(t *testing.T) {
	// It is large enough to take the place of every entry that the heap has.
	foreign, err := unix.Mmap(-1, 0, 5<<30, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	defer func() { assert.NoError(t, unix.Munmap(foreign)) }()
	kept = make([]byte, 9<<20)
	for at := 0; at < len(foreign); at += 2 << 20 {
		require.True(t, raw.SurelyGos(kept[at%len(kept):]))
		require.False(t, raw.SurelyGos(foreign[at:]))
	}
	all := true
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var local [64]byte
		all = all && raw.SurelyGos(local[:]) && raw.SurelyGos(kept)
	}))
	assert.True(t, all)
}
