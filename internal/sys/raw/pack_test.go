package raw

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPackFillsExactly(t *testing.T) {
	buffer := make([]byte, 13)
	p := NewPack(buffer[1:12])
	copy(p.Reserve(3), "abc")
	assert.NotNil(t, p.Reserve(0))
	assert.Nil(t, p.Reserve(3))
	assert.Nil(t, p.Reserve(-1))
	copy(p.Reserve(2), "de")
	assert.Nil(t, p.Reserve(0))
	assert.Equal(t, "\x00abcde\x02\x00\x00\x00\x03\x00\x00", string(buffer))
	records, lengths := p.Parts()
	assert.Equal(t, buffer[1:6], records)
	assert.Equal(t, buffer[6:12], lengths)

	large := NewPack(make([]byte, 1<<17))
	assert.Nil(t, large.Reserve(1<<16), "its length would not fit")
	assert.Nil(t, new(Pack).Reserve(0))
}
