package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLinksAreFollowedOnlyAsArguments(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "tree/sub/file", "inner")
	write(t, "tree/.hidden", "hidden")
	write(t, "outside", "outer")
	require.NoError(t, syscall.Mkfifo("tree/fifo", 0o600))
	for link, target := range map[string]string{
		"tree/loop": ".", "tree/out": "../outside", "tree/dangling": "nothing", "to-tree": "tree", "to-sub": "tree/sub",
	} {
		require.NoError(t, os.Symlink(target, link))
	}
	for path, want := range map[string]string{
		"tree": "inner hidden", "to-tree": "inner hidden", "to-sub/..": "inner hidden", "tree/out": "outer",
	} {
		assert.Equal(t, serial(want), countInProcess(t, 2, newInput([]string{path})), path)
	}
}

func TestFilesThatMisreportTheirSize(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	text, err := os.ReadFile("/proc/version")
	require.NoError(t, err)
	assert.Equal(t, serial(string(text)), countInProcess(t, 3, newInput([]string{"/proc/version", os.DevNull})))
}

func TestFIFO(t *testing.T) {
	path, text := filepath.Join(t.TempDir(), "fifo"), prose(3, 200_000)
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	go func() { assert.NoError(t, os.WriteFile(path, []byte(text), 0)) }()
	assert.Equal(t, serial(text), countInProcess(t, 3, newInput([]string{path})))

	_, err := open(path, time.Millisecond)
	assert.ErrorContains(t, err, "no process opened this FIFO")
}

func TestUnreadableInsideATree(t *testing.T) {
	// Permissions do not stop root, but a path that is too long stops everybody.
	dir, name := t.TempDir(), strings.Repeat("d", 200)
	root, err := os.OpenRoot(dir)
	require.NoError(t, err)
	defer root.Close()
	require.NoError(t, root.MkdirAll(strings.Repeat(name+"/", 25), 0o755))
	err = newInput([]string{dir}).walk(func(string, int64) error { return nil })
	assert.ErrorIs(t, err, syscall.ENAMETOOLONG)
	assert.ErrorContains(t, err, filepath.Join(dir, name))

	var s splitter
	assert.EqualError(t, s.read(piece{end: toEOF, path: "gone\x1b"}), `cannot read "gone\x1b": no such file or directory`)
	assert.EqualError(t, s.read(piece{end: toEOF, path: "."}), `cannot read ".": is a directory`)
}
