package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"github.com/gorun-hpc/mpi/examples/internal/textfile"
)

const maxLine = 1 << 20

// file returns the edges in a file. For a directed search, a symmetric matrix gives both directions of each.
func file(path string, directed bool) source {
	return func(add func(from, to uint64) error) error {
		return textfile.Read(path, func(text io.Reader) error { return readEdges(text, directed, add) })
	}
}

func readEdges(text io.Reader, directed bool, add func(from, to uint64) error) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLine)
	lines.Split(splitLines)
	var p parser
	for lines.Scan() && lines.Err() == nil {
		e, ok, err := p.parse(lines.Text())
		if err == nil && ok {
			err = add(e[0], e[1])
		}
		if err == nil && ok && directed && p.matrix != nil && p.matrix.symmetric && e[0] != e[1] {
			err = add(e[1], e[0])
		}
		if err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("line %d: %w", p.line+1, err)
	}
	return p.end()
}

// splitLines is bufio.ScanLines, except that a lone CR ends a line too.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	i := bytes.IndexAny(data, "\r\n")
	if i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}
