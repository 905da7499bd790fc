package frame

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// writes keeps each write apart.
type writes [][]byte

func (w *writes) Write(p []byte) (int, error) {
	*w = append(*w, bytes.Clone(p))
	return len(p), nil
}

func TestAllButFramesIsSkipped(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random, m := rand.New(source), NewMarker()
	some := func(most int) []byte {
		b := make([]byte, random.IntN(most))
		_, _ = source.Read(b)
		return b
	}
	var want []byte
	var frames writes
	w := NewWriter(&frames, m)
	for range 50 {
		data := slices.Concat(some(10000), m[:], []byte{isLine}, some(10))
		want = append(want, data...)
		_, err := w.Write(data)
		require.NoError(t, err)
	}
	stream := fmt.Appendf(nil, "no newline%s first line\n", m[:])
	for _, f := range frames {
		require.LessOrEqual(t, len(f), pipeBuf())
		stream = append(stream, slices.Concat(some(1+random.IntN(2)*50000), m[:random.IntN(len(m)/2)], f)...)
	}
	stream = fmt.Appendf(stream, "%s ended\nmore noise", m[:])

	for _, input := range []io.Reader{bytes.NewReader(stream), iotest.OneByteReader(bytes.NewReader(stream))} {
		r := NewReader(io.MultiReader(input, iotest.ErrReader(io.ErrNoProgress)), m)
		line, err := r.Line()
		require.NoError(t, err)
		assert.Equal(t, "first line", line)
		got, err := io.ReadAll(r)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(want, got))
	}
}

func TestOutputInsideAFrameIsNoticed(t *testing.T) {
	m := NewMarker()
	var stream bytes.Buffer
	w := NewWriter(&stream, m)
	fmt.Fprint(w, "first")
	size := stream.Len()
	_, _ = w.Write(make([]byte, 1<<16))
	for at := 1; at < size; at++ {
		_, err := io.ReadAll(NewReader(bytes.NewReader(slices.Insert(bytes.Clone(stream.Bytes()), at, '?')), m))
		require.ErrorIs(t, err, ErrDamaged, at)
	}
}
