package pool

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStaleOrInventedIDFindsNothing(t *testing.T) {
	var table Table[string]
	old := table.Add("old")
	table.Remove(old)
	for _, id := range []uint64{0, old, old + 1<<32, 99} {
		_, found := table.Remove(id)
		assert.False(t, found, id)
	}
	current := table.Add("current")
	_, found := table.Get(old)
	assert.False(t, found)
	assert.Equal(t, map[uint64]string{current: "current"}, maps.Collect(table.All()))
	assert.Equal(t, 1, table.Len())
}

func TestQueueAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var q Queue[int]
	var model []int
	for i := range 20_000 {
		switch action := random.IntN(100); {
		case action < 52:
			q.Push(i)
			model = append(model, i)
		case action == 99:
			odd := func(v int) bool { return v%2 == 1 }
			before := len(model)
			model = slices.DeleteFunc(model, odd)
			require.Equal(t, before-len(model), q.DeleteFunc(odd))
		case action == 98 && len(model) > 0:
			at := random.IntN(len(model))
			q.Delete(at)
			model = slices.Delete(model, at, at+1)
		case len(model) > 0:
			require.Equal(t, model[0], *q.Front())
			require.Equal(t, model[0], q.Pop())
			model = model[1:]
		}
		require.Equal(t, len(model), q.Len())
	}
	assert.Less(t, cap(q.items), 2000, "the queue must reuse its space")
}

func TestBuffersHaveTheSizeAskedFor(t *testing.T) {
	for _, n := range []int{0, 1, 64, 65, 128, 100, 1 << maxBufferShift, 1<<maxBufferShift + 1} {
		b := NewBuffer(n)
		assert.Len(t, b.Bytes, n)
		assert.InDelta(t, BufferCost(n), cap(b.Bytes), 7)
		b.Free()
	}
}
