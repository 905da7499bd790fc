package hang

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const ranks = 128_000

// reportOf has the hosts answer in turn, as they do.
func reportOf(describe func(rank int) string) (*Report, string) {
	r := NewReport(ranks)
	for i := range ranks {
		rank := i%1000*128 + 127 - i/1000
		r.Add(rank, fmt.Sprintf("rank %d, pid %d", rank, 1000+rank), describe(rank))
	}
	return r, r.End()
}

func TestALargeJobsReportShowsTheRanksThatDiffer(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	r, text := reportOf(func(rank int) string {
		switch rank {
		case 77_777:
			return "does not answer"
		case 5, 6:
			return "waits at main.go:11 for rank 0"
		}
		return fmt.Sprintf("waits at main.go:10 for rank %d", rank/2)
	})
	assert.Equal(t, `rank 77777, pid 78777:
  does not answer
rank 5, pid 1005:
  waits at main.go:11 for rank 0
  the same but for numbers, in 2 ranks: 5-6
rank 0, pid 1000:
  waits at main.go:10 for rank 0
  the same but for numbers, in 127997 ranks: 0-4, 7-77776, 77778-127999
`+footer+"Every rank's pid and report are in "+r.file.Name()+"\n", text)
	all, err := os.ReadFile(r.file.Name())
	require.NoError(t, err)
	assert.Equal(t, ranks, strings.Count(string(all), ", pid "))
	assert.Contains(t, string(all), "rank 127999, pid 128999:\n  waits at main.go:10 for rank 63999\n")
}

func TestAReportIsBoundedIfAllRanksDiffer(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	r, text := reportOf(func(rank int) string { return fmt.Sprintf("waits at main.go:%d", rank) })
	assert.Len(t, r.groups, maxGroups)
	assert.Equal(t, maxPrinted, strings.Count(text, ", pid "))
	assert.Contains(t, text, fmt.Sprintf("not shown: %d ranks", ranks-maxPrinted))
	assert.Contains(t, text, "could not be written")
	assert.Less(t, len(text), 4096)
}
