package mpi_test

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
)

type parcel struct {
	Text  string
	Route map[string]int
	Next  *parcel
}

// parcelFor returns what one rank has for another: sometimes nothing, sometimes much.
func parcelFor(from, to int) parcel {
	r := rand.New(rand.NewPCG(*seed, uint64(from<<8+to)))
	if r.IntN(4) == 0 {
		return parcel{}
	}
	return parcel{strings.Repeat("x", r.IntN(100_000)), map[string]int{"from": from, "to": to}, &parcel{Text: "inner"}}
}

func TestValuesMatchTheSerialModel(t *testing.T) {
	onAllSizes(t, func(ctx context.Context, t *testing.T, c *mpi.Comm) error {
		rank, root := c.Rank(), c.Size()/2
		var outgoing, incoming, toRoot []parcel
		for other := range c.Size() {
			outgoing, incoming = append(outgoing, parcelFor(rank, other)), append(incoming, parcelFor(other, rank))
			toRoot = append(toRoot, parcelFor(other, root))
		}
		equal := func(want any) func(any, error) {
			return func(got any, err error) {
				require.NoError(t, err)
				assert.Equal(t, want, got)
			}
		}
		equal(parcelFor(root, 0))(mpi.BcastValue(ctx, c, outgoing[0], root))
		equal(incoming[root])(mpi.ScatterValue(ctx, c, outgoing, root))
		equal(incoming)(mpi.AlltoallValue(ctx, c, outgoing))
		equal(toRoot)(mpi.AllgatherValue(ctx, c, outgoing[root]))
		if rank != root {
			equal([]parcel(nil))(mpi.GatherValue(ctx, c, outgoing[root], root))
			return mpi.SendValue(ctx, c, &outgoing[root], root, rank)
		}
		equal(toRoot)(mpi.GatherValue(ctx, c, outgoing[root], root))
		for range c.Size() - 1 {
			got, status, err := mpi.RecvValue[*parcel](ctx, c, mpi.AnySource, mpi.AnyTag)
			equal(&toRoot[status.Source])(got, err)
			assert.Equal(t, status.Source, status.Tag)
		}
		return nil
	})
}

type jsonCodec struct{}

func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

func TestCodecIsInherited(t *testing.T) {
	onRanks(t, 1, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		world.SetCodec(jsonCodec{})
		dup, err := world.Dup(ctx)
		require.NoError(t, err)
		world.SetCodec(nil)
		require.NoError(t, mpi.SendValue(ctx, dup, []string{"a"}, 0, 0))
		text, _, err := mpi.RecvAlloc[byte](ctx, dup, 0, 0)
		require.NoError(t, err)
		assert.Equal(t, `["a"]`, string(text))

		require.NoError(t, mpi.SendValue(ctx, world, "text", 0, 0))
		assert.ErrorContains(t, third(mpi.RecvValue[int](ctx, world, 0, 0)), "RecvValue from rank 0: decode int: gob")
		assert.ErrorContains(t, mpi.SendValue(ctx, world, make(chan int), 0, 0), "SendValue to rank 0: encode chan int")
		assert.ErrorContains(t, mpi.SendValue[any](ctx, world, (*parcel)(nil), 0, 0), "encode interface")

		none, err := mpi.AllgatherValue[*parcel](ctx, world, nil)
		assert.Equal(t, []*parcel{nil}, none)
		return err
	})
}
