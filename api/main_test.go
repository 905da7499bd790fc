package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var library = map[string]string{
	"go.mod": "module example.com/lib\ngo 1.26\n",
	"lib.go": `package lib
		import "context"
		type Comm struct { Name string; base; rank int }
		type base struct{}
		func (base) Size() int { return 0 }
		func (c *Comm) Rank() int { return 0 }
		func (c *Comm) Stats() stats { return stats{} }
		type stats struct{ Sent int }
		const Any, Half = -1, 0.5
		func Send[T any](ctx context.Context, c *Comm, buf []T) error { return nil }
		func Probe() {}
		func helper() {}`,
	"internal/rank/rank.go": "package rank\nfunc Hidden() {}",
	"pml/pml.go":            "package pml\nfunc Unstable() {}",
	"ucx/ucx.go":            "//go:build ucx\npackage ucx\nfunc Open() {}",
}

// edited writes the library with some text replaced, and returns its directory.
func edited(t *testing.T, from, to string) string {
	t.Helper()
	files := fstest.MapFS{}
	for name, text := range library {
		files[name] = &fstest.MapFile{Data: []byte(strings.ReplaceAll(text, from, to))}
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, files))
	return dir
}

func recorded(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "record")
	require.NoError(t, run(options{module: edited(t, "", ""), record: dir, write: true}, t.Output()))
	return dir
}

func TestChanges(t *testing.T) {
	record := recorded(t)
	for _, c := range []struct {
		from, to string
		want     error
		says     string
	}{
		{"func Probe() {}", "", errIncompatible, "Probe: removed"},
		{"Rank() int", "Rank() int64", errIncompatible, "(*Comm).Rank: changed"},
		{"Size()", "Len()", errIncompatible, "Comm.Size: removed"},
		{"Name string", "Name int", errIncompatible, "Comm.Name: changed"},
		{"rank int", "rank []int", errIncompatible, "comparable"},
		{"Sent int", "Bytes int", errIncompatible, "Sent: removed"},
		{"[T any]", "[T comparable]", errIncompatible, "Send: changed"},
		{"0.5", "0.25", errIncompatible, "Half: value changed"},
		{"Open", "Dial", errIncompatible, "Open: removed"},
		{"func helper", "func (*Comm) Helper", errUnrecorded, "(*Comm).Helper: added"},
		{"func helper() {}", "", nil, ""},
		{"Hidden", "Moved", nil, ""},
		{"Unstable", "Renamed", nil, ""},
		{"stats", "counters", nil, ""},
		{"buf", "data", nil, ""},
	} {
		t.Run(c.from, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			assert.Equal(t, c.want, run(options{module: edited(t, c.from, c.to), record: record}, &out))
			assert.Contains(t, out.String(), c.says)
		})
	}
}

func TestBreakingTakesItsOwnFlag(t *testing.T) {
	o := options{module: edited(t, "Probe", "Peek"), record: recorded(t), write: true}
	assert.Equal(t, errIncompatible, run(o, t.Output()))
	o.breaking = true
	require.NoError(t, run(o, t.Output()))
	o.write, o.breaking = false, false
	assert.NoError(t, run(o, t.Output()))
}
