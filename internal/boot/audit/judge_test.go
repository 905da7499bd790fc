package audit

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/coll"
)

func TestTheJudgeKeepsLittleOfALargeJob(t *testing.T) {
	const ranks, odd = 128_000, 77_777
	var warnings []string
	j, world := Judge{Reports: ranks, Warn: func(text string) { warnings = append(warnings, text) }}, Comm{ID: 1}
	round := func(asked Verdict, inFlight int) (v Verdict) {
		for rank := ranks - 1; rank >= 0; rank-- {
			var r Report
			record := coll.Record{Rank: rank, Calls: 3, Digest: 9}
			if rank == odd {
				record.Digest, r.InFlight = 8, inFlight
			}
			r.Checksums.Add(world, ranks, record)
			r.Unreceived.Add(Sort{Tag: rank / 2}, rank, func() string { return fmt.Sprint("on rank ", rank) })
			if asked.Examine && asked.Bucket == BucketOf(world.ID) {
				r.AddClaim(world, Claim{record, btl.PeerID(rank), "the world"})
			}
			var ok bool
			if v, ok = j.Hear(r); ok != (rank == 0) || len(j.total.Claims[world]) > 2 || len(j.total.Unreceived.Examples) > maxExamples {
				require.FailNow(t, "too much is kept, or a verdict is out of turn", "at rank %d", rank)
			}
		}
		return v
	}
	v := round(Verdict{}, 1)
	assert.Equal(t, Verdict{Again: true}, v)
	v = round(v, 0)
	assert.Empty(t, warnings)
	v = round(v, 0)
	assert.False(t, v.Again)
	assert.Contains(t, v.Disagreement, "the world: ranks 0 and 77777 disagree")
	require.Len(t, warnings, 2)
	assert.Regexp(t, `^128000 messages were never received:\n  on rank 0, and 1 more like it\n(.*\n){9}  and 127980 more$`, warnings[0])
	assert.False(t, j.Dismiss())
}
