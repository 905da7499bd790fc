package protocols

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
)

func TestTables(t *testing.T) {
	messages := btl.Caps{MaxMessage: 4096}
	card := btl.Caps{MaxMessage: 4096, Put: btl.Native, Get: btl.Native, DirectFrom: 65536, ShortPut: 200}
	putOnly, limited, neighbour := card, card, card
	putOnly.Get = btl.Unsupported
	limited.MaxPut, limited.MaxGet = 1000000, 100000
	neighbour.DirectFrom, neighbour.ShortPut = 0, 0
	registered := Memory{Put: true, Get: true, Reversible: true}
	for _, c := range []struct {
		name string
		Transport
		Memory
		// want has the protocols of a send, of its fallback, of a put and of a get.
		want [4]string
	}{
		{"messages only", Transport{Caps: messages}, Memory{Reversible: true}, [4]string{
			"eager to 4068, pipeline", "pipeline", "short to 4080, pipeline", "short to 1000, pipeline",
		}},
		{"a card", Transport{Caps: card}, registered, [4]string{
			"eager to 4068, pipeline to 65535, get", "pipeline to 65535, put", "short to 200, put", "get",
		}},
		{"a card, and no registration", Transport{Caps: card}, Memory{}, [4]string{
			"eager to 4068, pipeline to 65535, get", "pipeline to 65535, put", "short to 4080, pipeline", "short to 1000, pipeline",
		}},
		{"a card, and only the origin's registration", Transport{Caps: card}, Memory{Reversible: true}, [4]string{
			"eager to 4068, pipeline to 65535, get", "pipeline to 65535, put",
			"short to 4080, pipeline to 65535, get", "short to 1000, pipeline to 65535, put",
		}},
		{"no get", Transport{Caps: putOnly}, Memory{Put: true, Reversible: true}, [4]string{
			"eager to 4068, pipeline to 65535, put", "pipeline to 65535, put", "short to 200, put", "short to 1000, pipeline to 65535, put",
		}},
		{"limited sizes", Transport{Caps: limited}, registered, [4]string{
			"eager to 4068, pipeline to 65535, get to 100000, put to 1000000, pipeline", "pipeline to 65535, put to 1000000, pipeline",
			"short to 200, put to 1000000, pipeline", "get to 100000, pipeline",
		}},
		{"single copy", Transport{Caps: neighbour, SingleCopy: true}, registered, [4]string{
			"eager to 4068, get or pipeline", "pipeline", "put", "get",
		}},
		{"forced get", Transport{Caps: neighbour, SingleCopy: true, Forced: Get}, registered, [4]string{
			"eager to 4068, get", "pipeline", "put", "get",
		}},
		{"forced put", Transport{Caps: messages, Forced: Put}, Memory{}, [4]string{
			"eager to 4068, put", "pipeline to 0, put", "short to 4080, pipeline", "short to 1000, pipeline",
		}},
	} {
		table := (&Endpoints{Transport: c.Transport}).With(nil).Table(c.Memory)
		assert.Equal(t, c.want, [4]string{table.Send().String(), table.Fallback.String(), table.Put.String(), table.Get.String()}, c.name)
		assert.Equal(t, Pipeline, table.Rendezvous.For(0), "%s: an empty message has nothing to register", c.name)
	}
}

func TestSendsFromADevice(t *testing.T) {
	card := btl.Caps{MaxMessage: 4096, Put: btl.Native, Get: btl.Native, DirectFrom: 65536, ShortPut: 200, Kinds: btl.KindsOf(btl.CUDAMemory)}
	hostOnly, limited, noGet := card, card, card
	hostOnly.Kinds, limited.MaxGet, noGet.Get = 0, 100000, btl.Unsupported
	for _, c := range []struct {
		Transport
		send, fallback string
	}{
		{Transport{Caps: card}, "eager to 4068, staged to 65535, get", "staged to 65535, put"},
		{Transport{Caps: limited}, "eager to 4068, staged to 65535, get to 100000, put", "staged to 65535, put"},
		{Transport{Caps: card, Forced: Put}, "eager to 4068, put", "staged to 200, put"},
		{Transport{Caps: card, Forced: Pipeline}, "eager to 4068, staged", "staged"},
		{Transport{Caps: noGet, Forced: Get}, "eager to 4068, staged", "staged"},
		{Transport{Caps: hostOnly, SingleCopy: true}, "eager to 4068, staged", "staged"},
	} {
		table := (&Endpoints{Transport: c.Transport}).With(nil).Table(Memory{Kind: btl.CUDAMemory})
		assert.Equal(t, [2]string{c.send, c.fallback}, [2]string{table.Send().String(), table.Fallback.String()}, c.Transport)
	}
}

func TestARangeIncludesItsEnd(t *testing.T) {
	b := BySize{{8, Short}, {math.MaxInt, Put}}
	assert.Equal(t, []Protocol{Short, Short, Put, Put}, []Protocol{b.For(0), b.For(8), b.For(9), b.For(math.MaxInt)})
}

func twoLanes(first, second float64) []optional.Lane {
	return []optional.Lane{{Name: "eth0", Bandwidth: first}, {Name: "eth1", Local: 1, Remote: 1, Bandwidth: second}}
}

func TestLikeConfigurationsShareATable(t *testing.T) {
	all := &Endpoints{Transport: Transport{Caps: btl.Caps{MaxMessage: 4096}}}
	measured := twoLanes(1.05e9, 0.98e9)
	measured[0].Latency = time.Millisecond
	table := all.With(twoLanes(1e9, 1e9)).Table(Memory{})
	assert.Same(t, table, all.With(measured).Table(Memory{}))
	assert.NotSame(t, table, all.With(twoLanes(1e9, 1e8)).Table(Memory{}))
	assert.NotSame(t, table, all.With(measured).Table(Memory{Put: true}))
	assert.NotSame(t, table, all.With(measured).Table(Memory{Remote: 3}))
	assert.NotSame(t, table, all.With(measured).Table(Memory{Kind: btl.CUDAMemory}))
	for d := range btl.Distances(1000) {
		table.Endpoint.Table(Memory{Remote: d})
	}
	assert.Less(t, len(table.Endpoint.tables), 300)
}

func TestChangingSpeedsDoNotFillTheMemory(t *testing.T) {
	all := new(Endpoints)
	for i := range 1600 {
		all.With(twoLanes(math.Exp2(float64(i/40)), math.Exp2(float64(i%40))))
	}
	assert.Less(t, len(all.byLanes), 300)
}

func TestLanesAreChosenByBothEnds(t *testing.T) {
	const gbit = 1e9 / 8
	firstFar, secondFar := btl.Distances(0).With(0, btl.OtherNode), btl.Distances(0).With(1, btl.OtherNode)
	for _, c := range []struct {
		name          string
		lanes         []optional.Lane
		local, remote btl.Distances
		want          optional.LaneSet
	}{
		{"both near", twoLanes(200*gbit, 200*gbit), 0, 0, 0b11},
		{"one far here", twoLanes(200*gbit, 200*gbit), secondFar, 0, 0b01},
		{"one far there", twoLanes(200*gbit, 200*gbit), 0, firstFar, 0b10},
		{"each far at one end", twoLanes(200*gbit, 200*gbit), secondFar, firstFar, 0b11},
		{"too slow for the distance to matter", twoLanes(25*gbit, 25*gbit), secondFar, secondFar, 0b11},
		{"the fast one far", twoLanes(1*gbit, 200*gbit), secondFar, secondFar, 0b11},
		{"speeds unknown", twoLanes(0, 0), secondFar, secondFar, 0b11},
	} {
		table := new(Endpoints).With(c.lanes).Table(Memory{Local: c.local, Remote: c.remote})
		assert.Equal(t, c.want, table.Lanes&0b11, c.name)
	}
}
