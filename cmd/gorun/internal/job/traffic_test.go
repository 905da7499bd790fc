package job

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/trace"
)

func TestManyRanksAreShownInBlocks(t *testing.T) {
	all := traffic{ranks: 250}
	for rank := range all.ranks {
		all.add(rank, []trace.Flow{
			{To: (rank + 1) % all.ranks, Kind: trace.Appends, Count: trace.Count{Ops: 1, Bytes: int64(rank)}},
			{To: all.ranks, Kind: trace.Messages, Count: trace.Count{Ops: 1}},
		})
	}
	var b strings.Builder
	all.print(&b)
	assert.Regexp(t, `^gorun: appends .*\n.* 0-31 +32-63 .* 224-249\n +0-31 +31/465B +1/31B( +-){6}\n(.*\n){6}`+
		` +224-249 +1/249B( +-){6} +25/5900B\n  250 of 62500 pairs .*\n    249 to 0: 1/249B\n(.*\n){4}$`, b.String())
}

func TestCellsStayShort(t *testing.T) {
	for n, want := range map[int64]string{
		0: "-", 99_999: "99999/99999B", 100_000: "100k/97.7KiB", 999_999: "1M/977KiB", 1 << 20: "1.05M/1MiB", 1 << 60: "1152922T/1048576TiB",
	} {
		assert.Equal(t, want, cell(trace.Count{Ops: n, Bytes: n}))
	}
}
