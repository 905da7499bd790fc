package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
)

const maxLine = 1 << 20

// file returns the edges in a file. For a directed search, a symmetric matrix gives both directions of each.
func file(path string, directed bool) source {
	return func(add func(from, to uint64) error) (err error) {
		f := os.Stdin
		if path != "-" {
			f, err = os.Open(path)
			if err != nil {
				return err
			}
			defer f.Close()
		}
		if err := readEdges(f, directed, add); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	}
}

func readEdges(r io.Reader, directed bool, add func(from, to uint64) error) error {
	text, err := decode(r)
	if err != nil {
		return err
	}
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

// decode tells gzip by its content, since a pipe has no name.
func decode(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(2)
	switch string(start) {
	case "\x1f\x8b":
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		return decode(unzipped)
	case "\xff\xfe", "\xfe\xff":
		return nil, errors.New("the text is UTF-16: save it as UTF-8, or convert it with iconv -f UTF-16 -t UTF-8")
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buffered, err
}

// splitLines is bufio.ScanLines, except that a lone CR ends a line too.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	i := bytes.IndexAny(data, "\r\n")
	if i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}
