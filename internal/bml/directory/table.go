package directory

import (
	"bytes"
	"compress/flate"
	"io"
	"maps"
	"slices"
	"sort"

	"github.com/gorun-hpc/mpi/btl"
)

// A Table is a whole directory without pointers, so that the ranks of a host can map one copy. It has the numbers of
// ranks and of keys, the Layout, an index in the order of the keys, and the values. A row of the index is a key and the
// end of its value.
type Table []byte

const (
	tableHeader = 8
	rowSize     = 12
)

// NewTable returns the table of all ranks' entries.
func NewTable(entries []Entry) Table {
	places := make([]Place, len(entries))
	for rank := range entries {
		places[rank] = entries[rank].Place
	}
	layout, values := NewLayout(places), map[Key][]byte{}
	for rank := range entries {
		maps.Copy(values, entries[rank].Values(btl.PeerID(rank), layout))
	}
	t := append(le.AppendUint32(le.AppendUint32(nil, uint32(len(entries))), uint32(len(values))), layout...)
	var data []byte
	for _, key := range slices.Sorted(maps.Keys(values)) {
		data = append(data, values[key]...)
		t = le.AppendUint64(le.AppendUint32(t, uint32(key)), uint64(len(data)))
	}
	return append(t, data...)
}

// Directory returns a directory that reads t.
func (t Table) Directory() *Directory {
	layoutSize, rows := columns*cellSize*int(le.Uint32(t)), int(le.Uint32(t[4:]))
	index := t[tableHeader+layoutSize:]
	data := index[rows*rowSize:]
	keyAt := func(row int) Key { return Key(le.Uint32(index[row*rowSize:])) }
	endOf := func(row int) uint64 {
		if row < 0 {
			return 0
		}
		return le.Uint64(index[row*rowSize+4:])
	}
	return &Directory{Layout: Layout(t[tableHeader:][:layoutSize]), Fetch: func(key Key) ([]byte, error) {
		row := sort.Search(rows, func(row int) bool { return keyAt(row) >= key })
		if row == rows || keyAt(row) != key {
			return nil, ErrUnknown
		}
		return data[endOf(row-1):endOf(row):endOf(row)], nil
	}}
}

// Compress shortens what travels to every host. Most of an address or a place is the same as its neighbour's.
func Compress(b []byte) []byte {
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.DefaultCompression) // the level is valid
	_, _ = w.Write(b)                                          // a Buffer does not fail
	w.Close()
	return packed.Bytes()
}

// Expand undoes Compress.
func Expand(packed []byte) ([]byte, error) {
	return io.ReadAll(flate.NewReader(bytes.NewReader(packed)))
}
