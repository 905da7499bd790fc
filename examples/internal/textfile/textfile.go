// Package textfile opens the examples' input, which may be gzipped or come from standard input.
package textfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read calls parse with the text of a file, or of standard input for "-". Its errors name the file.
func Read(path string, parse func(text io.Reader) error) (err error) {
	file := os.Stdin
	if path != "-" {
		file, err = os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
	}
	text, err := decode(file)
	if err == nil {
		err = parse(text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// decode tells gzip by its content, since a pipe has no name.
func decode(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(start) != "\x1f\x8b" {
		return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), nil
	}
	m := &members{file: buffered}
	if err := m.next(); err != nil {
		return nil, truncated(err)
	}
	return decode(m)
}

// members reads a gzip file one member at a time. A file from bgzip that was cut short between two
// members is valid gzip, and only the lack of an empty last member gives it away.
type members struct {
	file   *bufio.Reader
	member gzip.Reader
	// unfinished says that the latest member is from bgzip, and not empty.
	unfinished bool
}

func (m *members) next() error {
	err := m.member.Reset(m.file)
	if errors.Is(err, io.EOF) && m.unfinished {
		return io.ErrUnexpectedEOF
	}
	m.member.Multistream(false)
	m.unfinished = false
	return err
}

func (m *members) Read(p []byte) (int, error) {
	for {
		n, err := m.member.Read(p)
		if n > 0 {
			m.unfinished = bytes.HasPrefix(m.member.Extra, []byte("BC"))
			return n, nil // an error comes again with the next call
		}
		if errors.Is(err, io.EOF) {
			err = m.next()
		}
		if err != nil || len(p) == 0 {
			return 0, truncated(err)
		}
	}
}

func truncated(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the gzip file is truncated: %w", err)
	}
	return err
}
