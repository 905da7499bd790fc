package job

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/boot"
)

func TestCulprit(t *testing.T) {
	start := time.Now()
	at := func(s time.Duration, after boot.Trouble) *fault {
		return &fault{since: start.Add(s * time.Second), after: after}
	}
	for name, faults := range map[string][]*fault{
		"the first sign counts, not the report": {at(2, boot.NoTrouble), at(1, boot.NoTrouble)},
		"a death beats what follows from it":    {at(1, boot.PeerLost), at(900, boot.NoTrouble)},
		"an error beats what follows from it":   {at(1, boot.PeerError), at(2, boot.NoTrouble)},
		"whoever saw a death was not the first": {at(1, boot.PeerLost), at(2, boot.PeerError)},
	} {
		assert.Same(t, faults[1], culprit(faults), name)
	}
}

func TestWhichEndIsEvicted(t *testing.T) {
	a, b, c := new(host), new(host), new(host)
	var ranks []*rank
	for number, h := range []*host{a, a, b, b, c, c} {
		ranks = append(ranks, &rank{number: number, host: h})
	}
	var l links
	assert.Same(t, ranks[2], l.choose(ranks[2], ranks[0]), "the higher rank, when nothing else is known")
	assert.Same(t, ranks[0], l.choose(ranks[0], ranks[3]), "the rank that has lost a link before")
	assert.Same(t, ranks[1], l.choose(ranks[4], ranks[1]), "the rank whose host has lost more links")
}

func TestALossIsTracedToTheOneThatCausedIt(t *testing.T) {
	const worker = 3
	ranks := []*rank{{number: 0, fault: &fault{}}, {number: 1, fault: &fault{}}, {number: 2}}
	originOf := func(reports ...loss) loss {
		l := links{first: &reports[0]}
		for _, report := range reports {
			l.remember(report)
		}
		return l.origin()
	}
	lost := func(reporter, peer int) loss { return loss{reporter: ranks[reporter], peer: peer} }
	assert.Equal(t, lost(0, worker), originOf(lost(2, 1), lost(1, 0), lost(0, worker), lost(0, 2)))
	assert.Equal(t, lost(0, 1), originOf(lost(1, 0), lost(0, 1)), "a cycle ends")
	assert.Equal(t, lost(1, 2), originOf(lost(1, 2), lost(2, worker)), "rank 2 has not failed")
}

func TestALinkIsBlamedThoughOnlyOneEndHasReportedIt(t *testing.T) {
	j := &job{faults: []*fault{{after: boot.PeerLost}}}
	j.ranks = []*rank{{number: 0, host: new(host)}, {number: 1, host: new(host)}}
	j.links.first = &loss{reporter: j.ranks[1], peer: 0, cause: "reset"}
	assert.Regexp(t, "^the link from rank 1 .*to rank 0 .*broke: reset$", j.blamed().Text)
}
