package directory

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

func TestNeighboursHaveOneHostAndShareMemory(t *testing.T) {
	var places []Place
	for _, p := range [][2]string{{"a", "x"}, {"b", "x"}, {"a", "y"}, {"a", ""}, {"a", ""}, {"b", "x"}, {"a", "x"}} {
		places = append(places, Place{Host: p[0], Neighbourhood: p[1]})
	}
	l := NewLayout(places)
	for rank, want := range [][2]btl.PeerID{{0, 0}, {1, 1}, {0, 2}, {0, 3}, {0, 4}, {1, 1}, {0, 0}} {
		assert.Equal(t, want, [2]btl.PeerID{l.Host(btl.PeerID(rank)), l.Neighbourhood(btl.PeerID(rank))}, "rank %d", rank)
	}
}

func TestRegularLayoutsPackSmall(t *testing.T) {
	const hosts, each = 1000, 128
	for name, hostOf := range map[string]func(int) int{
		"in blocks": func(rank int) int { return rank / each },
		"dealt":     func(rank int) int { return rank % hosts },
	} {
		places := make([]Place, hosts*each)
		for rank := range places {
			places[rank] = Place{Host: fmt.Sprint(hostOf(rank)), Neighbourhood: "x", CPUs: each}
		}
		l := NewLayout(places)
		packed := l.Pack()
		assert.Less(t, len(packed), 8<<10, name)
		unpacked, err := UnpackLayout(packed, len(places))
		require.NoError(t, err)
		assert.Equal(t, l, unpacked, name)

		_, err = UnpackLayout(packed, len(places)-1)
		assert.ErrorContains(t, err, "1536000 bytes for 127999 ranks")
		_, err = UnpackLayout(packed[:len(packed)/2], len(places))
		assert.ErrorContains(t, err, "unexpected EOF")
	}
}

func TestTable(t *testing.T) {
	shard := map[btl.PeerID][]byte{4: []byte("shard")}
	d := NewTable([]Entry{
		{Place: Place{Host: "a"}, Address: []byte("zero")},
		{Place: Place{Host: "b"}, Address: []byte("one"), Workers: shard, Shards: []btl.PeerID{4, 4}},
		{Place: Place{Host: "b"}, Address: []byte("two"), Workers: shard},
	}).Directory()
	for id, want := range map[btl.PeerID]string{-1: "", 0: "zero", 1: "one", 2: "two", 3: "", 4: "shard", 5: ""} {
		got, err := d.Address(id)
		assert.Equal(t, want, string(got))
		assert.Equal(t, want == "", err != nil, "peer %d", id)
	}
	for rank, want := range [][]btl.PeerID{{}, {4, 4}, {4, 4}} {
		got, err := d.Shards(btl.PeerID(rank))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}
