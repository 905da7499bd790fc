package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	// spreadsheetError matches #N/A, #REF! and their like, which stand for a lost vertex and are no comment.
	spreadsheetError = regexp.MustCompile(`^#(N/A|[A-Z/0]+[!?])[,;\t]`)
	// grouped matches a number whose thousands a spreadsheet has set apart with a no-break or thin space.
	grouped = regexp.MustCompile(`^[1-9]\d{0,2}([\x{a0}\x{2009}\x{202f}]\d{3})+\b`)
	// sourceName and targetName match the usual names of the two columns.
	sourceName = regexp.MustCompile(`(?i)^\W*(source|src|from)[ _]?(node|vertex)?[ _]?(id)?\W*$`)
	targetName = regexp.MustCompile(`(?i)^\W*(target|dst|dest|destination|to)[ _]?(node|vertex)?[ _]?(id)?\W*$`)
)

// A parser remembers what the top of a file has said.
type parser struct{ started, matrix, swapped bool }

// parse returns the edge on a line, if it has one.
func (p *parser) parse(line string) (from, to uint64, ok bool, err error) {
	// Files that were joined have a byte order mark on later lines too.
	line = strings.TrimPrefix(line, "\ufeff")
	if i := strings.IndexAny(line, "#%"); i >= 0 && !spreadsheetError.MatchString(line) {
		p.matrix = p.matrix || strings.HasPrefix(line, "%%MatrixMarket")
		line = line[:i]
	}
	if strings.TrimFunc(line, func(r rune) bool { return isSeparator(r) || r == '"' }) == "" {
		return 0, 0, false, nil
	}
	if !p.started {
		p.started = true
		// Matrix Market begins with the matrix's size, which looks like an edge.
		if p.matrix || isNames(line) {
			return 0, 0, false, p.header(line)
		}
	}
	if from, to, err = parseEdge(line); p.swapped {
		from, to = to, from
	}
	return from, to, err == nil, err
}

// header notes which way round the columns are. A weight among the first two would pass for a vertex.
func (p *parser) header(line string) error {
	names := strings.FieldsFunc(line, func(r rune) bool { return r == ',' || r == ';' || r == '\t' })
	if len(names) == 1 {
		names = strings.Fields(line)
	}
	from, to := slices.IndexFunc(names, sourceName.MatchString), slices.IndexFunc(names, targetName.MatchString)
	if min(from, to) >= 0 && max(from, to) > 1 {
		return errors.New("source and target must be the first two columns")
	}
	p.swapped = from == 1 && to == 0
	return nil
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
	if end < len(text) && text[end] >= utf8.RuneSelf && grouped.MatchString(text) {
		return 0, 0, "", fmt.Errorf("%.40q may be one number or two: write vertices in plain digits", grouped.FindString(text))
	}
	// Tools that keep numbers as floats write 7.0. But 7.000 may be seven thousand, and 7E+15 has lost digits.
	if v, err = strconv.ParseUint(strings.TrimSuffix(field, ".0"), 10, 64); err != nil {
		return 0, 0, "", fmt.Errorf("vertex %.40q is not an unsigned 64-bit integer in plain digits", field)
	}
	rest = strings.TrimSpace(text[end:])
	if rest != "" && (rest[0] == ',' || rest[0] == ';') {
		return v, rest[0], strings.TrimSpace(rest[1:]), nil
	}
	return v, ' ', rest, nil
}
