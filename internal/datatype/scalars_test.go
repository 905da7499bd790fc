package datatype

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASignatureCanNameEveryKind(t *testing.T) {
	for kind := Bool; kind < kindCount; kind++ {
		assert.Equal(t, kind.String(), pack(scalarSeries(kind), kind).String())
	}
}

func TestASignatureNamesTheFirstKindsOfALongStruct(t *testing.T) {
	type eight struct {
		A                   bool
		B, C, D, E, F, G, H int8
	}
	whole, err := Of[eight]()
	require.NoError(t, err)
	assert.Contains(t, whole.Scalars.String(), "struct{bool; int8; int8; int8; int8; int8; int8; int8}")
	cut, err := Of[struct{ A, B eight }]()
	require.NoError(t, err)
	assert.Contains(t, cut.Scalars.String(), "struct{bool; int8; int8; int8; int8; int8; int8; ...}")
}
