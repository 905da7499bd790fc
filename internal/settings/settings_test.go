package settings

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFromEnviron(t *testing.T) {
	assert.Equal(t, Values{BTL: "a=b"}, FromEnviron([]string{"HOME=/", "GORUN_BTL=tcp", "GORUN_BTL=a=b", "GORUN_BROKEN"}))
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int{"": 7, "0": 0, "12": 12, "12B": 12, "4k": 4096, "64MiB": 64 << 20, "2 GB": 2 << 30} {
		got, err := Values{Buffer: text}.Size(Buffer, 7)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"-1", "M", "1.5G", "1T", "1MM", "9999999999G", "lots"} {
		_, err := Values{Buffer: text}.Size(Buffer, 7)
		assert.EqualError(t, err, `GORUN_BUFFER="`+text+`": want a size such as 65536 or 64MiB`)
	}
}

func TestDurationsAndSwitches(t *testing.T) {
	d, err := Values{Spin: "50us"}.Duration(Spin, 0)
	require.NoError(t, err)
	assert.Equal(t, 50*time.Microsecond, d)
	for _, text := range []string{"50", "-1s"} {
		_, err = Values{Spin: text}.Duration(Spin, 0)
		assert.ErrorContains(t, err, "GORUN_SPIN")
	}
	on, err := Values{Stats: "true"}.Bool(Stats)
	require.NoError(t, err)
	assert.True(t, on)
	_, err = Values{Stats: "maybe"}.Bool(Stats)
	assert.ErrorContains(t, err, "want 1 or 0")
}
