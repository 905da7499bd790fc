package pml

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// The model is MPI's rule, spelt out: two lists in order of age, each searched from its start.
func TestMatcherAgreesWithLinearSearch(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var m matcher
		var receives, unexpected []*Request
		takeFirst := func(list *[]*Request, fits func(*Request) bool) *Request {
			i := slices.IndexFunc(*list, fits)
			if i < 0 {
				return nil
			}
			found := (*list)[i]
			*list = slices.Delete(*list, i, i+1)
			return found
		}
		for range 600 {
			r := &Request{Envelope: Envelope{Source: random.Int32N(3), Tag: random.Uint64N(1 + seed)}}
			switch action := random.IntN(9); {
			case action < 4:
				want := takeFirst(&receives, func(recv *Request) bool { return recv.pattern().matches(r.Envelope) })
				require.Same(t, want, m.takeReceive(r.Envelope), "seed %d", seed)
				if want == nil {
					unexpected = append(unexpected, r)
					m.addUnexpected(r)
				}
			case action < 8:
				r.ignore = []uint64{0, 0, 0, 0, 1, math.MaxUint64}[random.IntN(6)]
				if random.IntN(6) == 0 {
					r.Source = AnySource
				}
				want := takeFirst(&unexpected, func(msg *Request) bool { return r.pattern().matches(msg.Envelope) })
				require.Same(t, want, m.findUnexpected(r.pattern()), "seed %d", seed)
				if want != nil {
					m.removeUnexpected(want)
				} else {
					receives = append(receives, r)
					m.post(r)
				}
			case len(receives) > 0:
				cancelled := receives[random.IntN(len(receives))]
				m.unpost(takeFirst(&receives, func(recv *Request) bool { return recv == cancelled }))
			}
		}
		require.Len(t, slices.Collect(m.allPosted), len(receives))
	}
}

func TestDistinctKeysSpreadOverTheTable(t *testing.T) {
	for name, key := range map[string]func(i int) Envelope{
		"tags":        func(i int) Envelope { return Envelope{Tag: uint64(i)} },
		"sparse tags": func(i int) Envelope { return Envelope{Tag: uint64(i) << 14} },
		"high tags":   func(i int) Envelope { return Envelope{Tag: uint64(i) << 44} },
		"sources":     func(i int) Envelope { return Envelope{Source: int32(i)} },
		"grid":        func(i int) Envelope { return Envelope{Source: int32(i % 300), Tag: uint64(i / 300)} },
	} {
		var tab table
		for i := range 100_000 {
			tab.push(&Request{Envelope: key(i)})
		}
		longest := 0
		for i := range tab.buckets {
			longest = max(longest, len(tab.buckets[i].appendTo(nil, byKey)))
		}
		require.LessOrEqual(t, longest, 16, name)
	}
}
