//go:build ucx && cgo && linux

package ucx

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRestoreUndoesOmit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var sent, received head
	var room [maxSmall]byte
	source := make([]byte, maxSmall+8)
	for range 20_000 {
		for range random.IntN(12) {
			source[random.IntN(2*headSize)] = byte(random.IntN(3))
		}
		want := source[:random.IntN(len(source)+1)]
		frames := slices.Clone(want)
		omitted, start := sent.omit(frames)
		got, ok := received.restore(frames[start:], omitted, &room)
		require.True(t, ok)
		require.Equal(t, want, got)
	}
}

func TestOnlyTheChangedWordsOfAHeadAreSent(t *testing.T) {
	var h head
	first := bytes.Repeat([]byte("a"), headSize)
	h.omit(slices.Concat(first, []byte("payload")))
	next := slices.Concat(first, []byte("payload"))
	next[13] = 'b'
	omitted, start := h.omit(next)
	assert.Equal(t, uint8(0b1111_0111), omitted)
	assert.Equal(t, "abaapayload", string(next[start:]))
}

func TestRestoreRefusesAMaskWhereThereIsNoHead(t *testing.T) {
	for _, size := range []int{0, headSize - 5, maxSmall - 3, maxMessage} {
		_, ok := new(head).restore(make([]byte, size), 1, new([maxSmall]byte))
		assert.False(t, ok, "%d bytes", size)
	}
}
