package coll

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/datatype"
)

// traffic is what one rank's schedules for a collective ask of the network.
type traffic struct {
	peers        map[int32]bool
	bytes, waits int
}

// planOnly plans every pass of a sum of float64, or of another collective of that size, without running it.
func planOnly(t *testing.T, l *layout, rank int, kind Kind, size int) traffic {
	typ, err := datatype.Of[float64]()
	require.NoError(t, err)
	g := &Group{Members: make([]btl.PeerID, len(l.order)), Rank: rank, twoLevels: l, boardSetup: boardSetup{boardPlanned: true}}
	op := &Operation{Signature: Signature{Kind: kind, Type: typ, Op: datatype.Sum}}
	c := g.newCall(&op.Signature)
	c.buffers[sendBuffer], c.buffers[recvBuffer] = make([]byte, size), make([]byte, size)
	c.configure(op)
	tr := traffic{peers: map[int32]bool{}}
	for pass, more := 0, true; more; pass++ {
		c.reset()
		more = c.planner(c, pass)
		waits := 0
		for _, s := range c.steps {
			switch s.action {
			case doSend:
				tr.bytes += s.dst.size
				fallthrough
			case doReceive:
				tr.peers[s.peer] = true
			case doWait:
				waits++
			default:
			}
		}
		tr.waits = max(tr.waits, waits)
	}
	return tr
}

func inBlocks(each int) func(int) btl.PeerID {
	return func(rank int) btl.PeerID { return btl.PeerID(rank / each) }
}

func TestAllreduceIsLogarithmicInTheHosts(t *testing.T) {
	const size = 8 << 20
	r := rand.New(rand.NewPCG(1, 1))
	for _, job := range []struct{ hosts, each int }{{3, 1}, {5, 4}, {7, 1}, {13, 2}, {100, 1}, {129, 8}, {1000, 128}, {1025, 1}} {
		for _, host := range []int{0, job.hosts - 1, r.IntN(job.hosts), r.IntN(job.hosts)} {
			rank, depth := host*job.each, log2(job.hosts)
			l := newLayout(job.hosts*job.each, rank, inBlocks(job.each))
			small, big := planOnly(t, l, rank, KindAllreduce, 8), planOnly(t, l, rank, KindAllreduce, size)
			assert.LessOrEqual(t, small.waits, depth, "%v", job)
			assert.LessOrEqual(t, small.bytes, 2*8*depth, "%v", job)
			assert.LessOrEqual(t, big.waits, 2*depth, "%v", job)
			assert.LessOrEqual(t, len(big.peers), 4*depth, "%v", job)
			assert.LessOrEqual(t, big.bytes, size*5/2, "%v", job)
			assert.LessOrEqual(t, planOnly(t, l, rank, KindBcast, size).bytes, 2*size, "%v", job)
		}
	}
}

func TestOtherRanksThanLeadersUseNoNetwork(t *testing.T) {
	l := newLayout(128*1000, 130, inBlocks(128))
	for _, kind := range []Kind{KindBarrier, KindBcast, KindAllreduce, KindReduce, KindReduceScatter, KindAllgather, KindGather, KindScatter} {
		size := 8 * len(l.order)
		if kind == KindGather || kind == KindScatter {
			size = 8
		}
		assert.Empty(t, planOnly(t, l, 130, kind, size).peers, "%v", kind)
	}
}

func TestAMemberServesTheBoardOnlyToItsChildren(t *testing.T) {
	const n = 200
	served := map[int32]int{}
	for rank := range n {
		l := newLayout(n, rank, inBlocks(n))
		c := (&Group{Members: make([]btl.PeerID, n), Rank: rank, twoLevels: l}).newCall(&Signature{Kind: KindBarrier})
		c.planBoard(l)
		exported := false
		for _, s := range c.steps {
			switch s.action {
			case doImportBoard:
				served[s.peer]++
			case doExportBoard:
				exported = true
			case doSend:
				require.True(t, exported, "rank %d passes on another's handle", rank)
			default:
			}
		}
	}
	total := 0
	for _, count := range served {
		assert.LessOrEqual(t, count, log2(n))
		total += count
	}
	assert.Equal(t, n-1, total)
}

func TestTheTreeIsShallowAndBalanced(t *testing.T) {
	for n := 2; n <= 2000; n++ {
		h := interval{0, n}.halves()
		require.True(t, h[1].len() <= h[0].len() && h[0].len() <= 2*h[1].len(), "%d is split into %v", n, h)
		require.Equal(t, log2(n)-1, log2(h[0].len()), "%d", n)
		require.Equal(t, 128*h[0].end, interval{0, 128 * n}.halves()[0].end, "hosts of 128 ranks are not split")
	}
}

// What one host gives at a level, another must take.
func TestHandoversAgreeForAnyNumberOfHosts(t *testing.T) {
	type transfer struct {
		node, positions interval
		from, to        int
	}
	for hosts := 2; hosts <= 70; hosts++ {
		balance, ends := map[transfer]int{}, make([]int32, hosts)
		var owners []int32
		for host := range hosts {
			l := newLayout(hosts, host, inBlocks(1))
			plan := l.halvingPlan()
			for i, h := range plan.levels {
				require.LessOrEqual(t, len(h.gives), 4)
				require.LessOrEqual(t, max(len(h.takes[0]), len(h.takes[1])), maxHoldings)
				for _, g := range h.gives {
					balance[transfer{l.levels[i].whole(), g.positions, host, g.host}]++
				}
				for _, taken := range slices.Concat(h.takes[:]...) {
					balance[transfer{l.levels[i].whole(), taken.positions, taken.host, host}]--
				}
			}
			owners, ends[plan.levels[len(plan.levels)-1].owned.first] = plan.owners, int32(host)
		}
		require.Equal(t, owners, ends)
		for tr, n := range balance {
			require.Zero(t, n, "%d hosts: %v", hosts, tr)
		}
	}
}
