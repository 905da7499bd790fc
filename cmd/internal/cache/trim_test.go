package cache

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTrimRemovesWhatWasUsedLongestAgo(t *testing.T) {
	c, err := Cache{dir: t.TempDir()}.Within("trimmed")
	require.NoError(t, err)
	// The first is the newest and has yet to be written, and the last is no entry.
	for age, digit := range "01234x" {
		dir := filepath.Join(c.dir, strings.Repeat(string(digit), 64))
		require.NoError(t, os.Mkdir(dir, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "program"), make([]byte, min(age, 1)*10), 0o600))
		require.NoError(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-time.Duration(age)*time.Hour)))
	}
	c.Trim(25, func(sum string) bool { return sum[0] == '4' })
	left := ""
	for _, entry := range list(c.dir) {
		left += entry.Name()[:1]
	}
	assert.Equal(t, "0124x", left)

	require.NoError(t, os.Chtimes(filepath.Join(c.dir, strings.Repeat("0", 64)), time.Time{}, time.Now().Add(-keep-time.Hour)))
	c.Trim(100, func(string) bool { return false })
	assert.NoDirExists(t, filepath.Join(c.dir, strings.Repeat("0", 64)))
	assert.Len(t, list(c.dir), 4)
}
