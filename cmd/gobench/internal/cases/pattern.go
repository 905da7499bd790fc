package cases

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

var errWrong = errors.New("wrong data")

// word is word i of the pattern with a given key.
func word(key uint64, i int) uint64 { return key*0xbf58476d1ce4e5b9 + uint64(i+1)*0x9e3779b97f4a7c15 }

// newBuffer returns memory whose pages have been touched.
func newBuffer(size int) []byte {
	buf := make([]byte, size)
	fill(buf, 0)
	return buf
}

func fill(buf []byte, key uint64) {
	n := len(buf) / 8
	for i := range n {
		binary.LittleEndian.PutUint64(buf[8*i:], word(key, i))
	}
	copy(buf[8*n:], binary.LittleEndian.AppendUint64(nil, word(key, n)))
}

func expect(buf []byte, key uint64) error {
	n := len(buf) / 8
	for i := range n {
		if binary.LittleEndian.Uint64(buf[8*i:]) != word(key, i) {
			return wrongAt(8 * i)
		}
	}
	if !bytes.HasPrefix(binary.LittleEndian.AppendUint64(nil, word(key, n)), buf[8*n:]) {
		return wrongAt(8 * n)
	}
	return nil
}

func wrongAt(offset int) error { return fmt.Errorf("%w at offset %d", errWrong, offset) }

func expectCount(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%w: %s is %d, not %d", errWrong, what, got, want)
	}
	return nil
}
