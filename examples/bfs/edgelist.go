package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
)

const maxLine = 1 << 20

// file returns the edges in a file.
func file(path string) source {
	return func(add func(from, to uint64) error) (err error) {
		f := os.Stdin
		if path != "-" {
			if f, err = os.Open(path); err != nil {
				return err
			}
			defer f.Close()
		}
		if err := readEdges(f, add); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	}
}

func readEdges(r io.Reader, add func(from, to uint64) error) error {
	text, err := decode(r)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLine)
	lines.Split(splitLines)
	number, first, matrix := 1, true, false
	for ; lines.Scan() && lines.Err() == nil; number++ {
		// Files that were joined have a byte order mark on later lines too.
		line := strings.TrimPrefix(lines.Text(), "\ufeff")
		matrix = matrix || strings.HasPrefix(line, "%%MatrixMarket")
		if i := strings.IndexAny(line, "#%"); i >= 0 {
			line = line[:i]
		}
		if strings.TrimFunc(line, isSeparator) == "" {
			continue
		}
		// Matrix Market begins with the matrix's size, which looks like an edge.
		header := first && (matrix || isNames(line))
		if first = false; header {
			continue
		}
		from, to, err := parseEdge(line)
		if err != nil {
			return fmt.Errorf("line %d: %w in %.80q", number, err, line)
		}
		if err := add(from, to); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("line %d: %w", number, err)
	}
	return nil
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

func isSeparator(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }

// isNames reports whether a line has several fields that all begin with a letter.
func isNames(line string) bool {
	fields := strings.FieldsFunc(line, isSeparator)
	for _, field := range fields {
		if strings.IndexFunc(strings.TrimLeft(field, `":_`), unicode.IsLetter) != 0 {
			return false
		}
	}
	return len(fields) > 1
}

// parseEdge wants the same separator after both vertices: "1,234 5" could mean two edges.
func parseEdge(line string) (from, to uint64, err error) {
	from, separator, rest, err := cutVertex(strings.TrimSpace(line))
	if err != nil {
		return 0, 0, err
	}
	to, next, rest, err := cutVertex(rest)
	if err == nil && rest != "" && next != separator {
		err = errors.New("mixed separators")
	}
	return from, to, err
}

// cutVertex cuts off a number and the separator after it, which is ',', ';' or ' ' for any white space.
func cutVertex(text string) (v uint64, separator byte, rest string, err error) {
	end := strings.IndexFunc(text, isSeparator)
	if end < 0 {
		end = len(text)
	}
	field := text[:end]
	if len(field) > 2 && field[0] == '"' && field[end-1] == '"' {
		field = field[1 : end-1]
	}
	if field == "" {
		return 0, 0, "", errors.New("a vertex is missing")
	}
	if v, err = strconv.ParseUint(field, 10, 64); err != nil {
		return 0, 0, "", fmt.Errorf("vertex %.40q is not an unsigned 64-bit integer", field)
	}
	rest = strings.TrimSpace(text[end:])
	if rest != "" && (rest[0] == ',' || rest[0] == ';') {
		return v, rest[0], strings.TrimSpace(rest[1:]), nil
	}
	return v, ' ', rest, nil
}
