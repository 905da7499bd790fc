package cache

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func get(c Cache, wanted, delivered string) (string, error) {
	sum, _ := Sum(strings.NewReader(wanted))
	return c.Get(sum, "program", func(w io.Writer) error {
		_, err := io.WriteString(w, delivered)
		return err
	})
}

func TestOnlyTheRightContentIsKept(t *testing.T) {
	c, err := Open(t.TempDir())
	require.NoError(t, err)
	_, err = get(c, "right", "wrong")
	require.ErrorContains(t, err, "changed while it was being copied")
	for _, delivered := range []string{"right", "not fetched again"} {
		path, err := get(c, "right", delivered)
		require.NoError(t, err)
		text, _ := os.ReadFile(path)
		assert.Equal(t, "right", string(text))
	}
}

func TestOnlyUnusedEntriesArePruned(t *testing.T) {
	c, err := Open(t.TempDir())
	require.NoError(t, err)
	unused, _ := get(c, "unused", "unused")
	used, _ := get(c, "used", "used")
	foreign := filepath.Join(c.dir, "thesis")
	require.NoError(t, os.Mkdir(foreign, 0o700))
	longAgo := time.Now().Add(-2 * keep)
	for _, dir := range []string{filepath.Dir(unused), filepath.Dir(used), foreign} {
		require.NoError(t, os.Chtimes(dir, longAgo, longAgo))
	}
	for _, text := range []string{"used", "new"} {
		_, err = get(c, text, text)
		require.NoError(t, err)
	}
	assert.NoFileExists(t, unused)
	assert.FileExists(t, used)
	assert.DirExists(t, foreign)
}
