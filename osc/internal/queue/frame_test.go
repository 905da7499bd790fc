package queue

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFramesAreAlignedAndNeverReadBeyondTheirEnd(t *testing.T) {
	for _, f := range []framing{4, 8} {
		for n := range 20 {
			frame := make([]byte, f.size(n))
			require.Zero(t, len(frame)%int(f))
			require.GreaterOrEqual(t, f.maxBody(len(frame)), n)
			require.Less(t, f.maxBody(len(frame)-1), n)
			f.begin(frame, wholeFrame, n)
			kind, body := f.parse(frame)
			assert.Equal(t, wholeFrame, kind)
			assert.Equal(t, n, cap(body))
			kind, _ = f.parse(frame[:len(frame)-1])
			assert.Zero(t, kind)
		}
	}
}

func TestAssemblyKeepsRecordsApart(t *testing.T) {
	a := partialRecords{}
	add := func(kind frameKind, id, size uint64, part string) (string, error) {
		le := binary.LittleEndian
		record, err := a.add(kind, append(le.AppendUint64(le.AppendUint64(nil, id), size), part...))
		return string(record), err
	}
	for _, step := range []struct {
		kind       frameKind
		id         uint64
		part, want string
	}{
		{partFrame, 1, "ab", ""}, {partFrame, 2, "wx", ""}, {partFrame, 3, "no", ""},
		{partFrame, 2, "yz", "wxyz"}, {abandonFrame, 3, "", ""}, {partFrame, 1, "cd", "abcd"},
	} {
		record, err := add(step.kind, step.id, 4, step.part)
		require.NoError(t, err)
		assert.Equal(t, step.want, record)
	}
	assert.Empty(t, a)
	_, err := add(partFrame, 1, 2, "abc")
	assert.ErrorIs(t, err, errBadFrame)
	_, err = add(0, 1, 3, "abc")
	assert.ErrorIs(t, err, errBadFrame)
}
