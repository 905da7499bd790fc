package main

import (
	"errors"
	"io"
	"math/bits"
	"os"
	"slices"
	"time"
)

const (
	blockSize = 64 << 10
	// maxWord turns endless input such as /dev/zero into an error.
	maxWord     = 1 << 30
	fifoTimeout = 10 * time.Second
)

var isSpace = [256]bool{' ': true, '\t': true, '\n': true, '\v': true, '\f': true, '\r': true}

// mix adds a byte to a hash. The 1 makes NUL bytes count, and the rotation lets the
// product's high bits, which are the well-mixed ones, come first in the next step and in the result.
func mix(hash uint64, b byte) uint64 {
	return bits.RotateLeft64((hash+uint64(b)+1)*0x9e3779b97f4a7c15, 32)
}

// A splitter finds the words of pieces.
type splitter struct {
	// found borrows the word until it returns. All ranks agree on a word's hash.
	found func(word []byte, hash uint32) error
	block [blockSize]byte
	// partial is the start of a word that reaches the end of a block.
	partial []byte
}

func (s *splitter) read(p piece) error {
	if p.path == stdin {
		return s.split(os.Stdin, p)
	}
	file, err := open(p.path, fifoTimeout)
	if err != nil {
		return unreadable(p.path, err)
	}
	defer file.Close()
	if p.start > 0 {
		return s.split(io.NewSectionReader(file, p.start-1, toEOF), p)
	}
	return s.split(file, p)
}

// split reads p from r. If there is a byte before the piece, r begins with it:
// that byte tells whether the first word began in an earlier piece.
func (s *splitter) split(r io.Reader, p piece) error {
	offset, skipping := max(p.start-1, 0), p.start > 0
	var hash uint64
	s.partial = s.partial[:0]
	for offset < p.end || len(s.partial) > 0 {
		n, err := r.Read(s.block[:])
		if n == 0 && err != nil {
			if !errors.Is(err, io.EOF) {
				return unreadable(p.path, err)
			}
			return s.finish(nil, hash)
		}
		block, i := s.block[:n], 0
		if skipping {
			i = slices.IndexFunc(block, func(b byte) bool { return isSpace[b] })
			if i < 0 {
				i = n
			}
			skipping = i == n
		}
		for ; i < n && (offset+int64(i) < p.end || len(s.partial) > 0); i++ {
			begin := i
			for ; i < n && !isSpace[block[i]]; i++ {
				hash = mix(hash, block[i])
			}
			if i == n {
				s.partial = append(s.partial, block[begin:]...)
				break
			}
			if err := s.finish(block[begin:i], hash); err != nil {
				return err
			}
			hash = 0
		}
		if len(s.partial) > maxWord {
			return unreadable(p.path, errors.New("it has a word of more than 1 GiB"))
		}
		offset += int64(n)
	}
	return nil
}

// finish reports the word, if any, that consists of s.partial and rest.
func (s *splitter) finish(rest []byte, hash uint64) error {
	if len(s.partial) > 0 {
		rest = append(s.partial, rest...)
		s.partial = rest[:0]
	}
	if len(rest) == 0 {
		return nil
	}
	return s.found(rest, uint32(hash))
}
