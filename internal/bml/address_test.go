package bml

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
)

func TestIntroduce(t *testing.T) {
	n := startJob(t, "tcp")[0]
	assert.Error(t, n.Peer(7).Err())
	first := `{"v":6,"id":7,"host":"a","btl":[{"n":"tcp"}]}`
	for _, address := range []string{first, `{"v":6,"id":7,"host":"b"}`} {
		id, err := n.Introduce([]byte(address))
		require.NoError(t, err)
		assert.Equal(t, first, string(n.AddressOf(id)), "the first address stands")
	}
	assert.True(t, n.Shares([]byte(first), btl.AnyHost))
	assert.False(t, n.Shares([]byte(`{"v":6,"id":8,"btl":[{"n":"self"}]}`), btl.SameHost))

	for address, want := range map[string]string{
		"": "not the address", "{": "not the address", `{"v":6,"id":-1}`: "not the address", `{"v":1}`: "same release",
	} {
		_, err := n.Introduce([]byte(address))
		assert.ErrorContains(t, err, want)
	}
	_, err := n.IntroduceAny([]byte{0x20, 1, 2}, nil)
	assert.ErrorContains(t, err, "needs the transport ucx")
}

// The process has no transport that could connect to an address that the fuzzer makes up.
func FuzzAddress(f *testing.F) {
	for _, seed := range []string{
		`{"v":6,"id":3,"host":"h","btl":[{"n":"tcp","a":"AAAA"},{"n":"self"}]}`, `{"v":6,"id":0}`,
		`{"v":6,"id":2147483647,"btl":[null]}`, `{"v":6,"id":1e10}`, `null`, `[]`, "\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		n, err := Open(Config{Ranks: 1, Settings: settings.Values{settings.BTL: "self"}})
		require.NoError(t, err)
		defer n.Close()
		id, err := n.IntroduceAny(b, nil)
		assert.Equal(t, n.Address(), n.AddressOf(0))
		if err != nil {
			assert.False(t, n.Shares(b, btl.AnyHost))
		} else if id != 0 {
			assert.Equal(t, b, n.AddressOf(id))
			assert.ErrorIs(t, n.Peer(id).Err(), btl.ErrUnreachable)
		}
	})
}
