package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	// sourceName and targetName match the usual names of the two columns.
	sourceName = regexp.MustCompile(`(?i)^\W*(source|src|from|start)[ _.-]?(node|vertex)?[ _.-]?(id)?\W*$`)
	targetName = regexp.MustCompile(`(?i)^\W*(target|dst|dest|destination|to|end)[ _.-]?(node|vertex)?[ _.-]?(id)?\W*$`)
	// otherName matches columns that hold no vertices. Data frames save their row numbers under no name.
	otherName = regexp.MustCompile(`(?i)^(|unnamed: \d+|index|row|edge|(edge[ _]?)?id|w|weight|value|cost|length|distance|rating|time|timestamp|date|type|label)$`)
)

// A header is a line that names the columns.
type header struct {
	separator byte
	columns   int
	// from and to are the columns of the vertices. If named is not set, they are so only by elimination.
	from, to int
	named    bool
}

// parseHeader returns nil for a line that is no header.
func parseHeader(line string) (*header, error) {
	h := &header{separator: ' '}
	for _, separator := range []byte{',', ';', '\t'} {
		if strings.IndexByte(line, separator) >= 0 {
			h.separator = separator
		}
	}
	names := split(line, h.separator)
	// A column at the end may have no name.
	h.columns = len(names) + len(line) - len(strings.TrimRight(line, ",;\t"))
	sources, targets := matching(names, sourceName), matching(names, targetName)
	if len(sources) == 1 && len(targets) == 1 && !slices.ContainsFunc(names, isVertex) {
		h.from, h.to, h.named = sources[0], targets[0], true
		return h, nil
	}
	if !areNames(names) {
		return nil, nil
	}
	var left []int
	for i, name := range names {
		if len(names) == 2 && len(sources)+len(targets) == 0 || !otherName.MatchString(name) {
			left = append(left, i)
		}
	}
	if len(left) < 2 || len(left) > 2 && !arePair(names[left[0]], names[left[1]]) {
		return nil, errors.New("cannot tell which two columns hold the vertices: name one source and one target")
	}
	h.from, h.to = left[0], left[1]
	if slices.Contains(targets, h.from) || slices.Contains(sources, h.to) {
		h.from, h.to = h.to, h.from
	}
	return h, nil
}

func matching(names []string, pattern *regexp.Regexp) (columns []int) {
	for i, name := range names {
		if pattern.MatchString(name) {
			columns = append(columns, i)
		}
	}
	return columns
}

// areNames reports whether there are several fields that begin with a letter, or the numbers that pandas uses for names.
func areNames(fields []string) bool {
	if len(fields) > 2 && fields[0] == "" {
		fields = fields[1:]
		if fields[0] == "0" && fields[1] == "1" {
			return true
		}
	}
	return len(fields) > 1 && !slices.ContainsFunc(fields, func(field string) bool {
		return strings.IndexFunc(strings.TrimLeft(field, ":_"), unicode.IsLetter) != 0
	})
}

// arePair reports whether two names count on, as node1 and node2 or u and v do.
func arePair(a, b string) bool {
	last := len(a) - 1
	return len(a) == len(b) && a[:last] == b[:last] && a[last]+1 == b[last]
}

// leads reports whether the vertices come first, so that the rest of a row need not be understood.
func (h *header) leads() bool { return max(h.from, h.to) == 1 }

// parse returns the edge in a row.
func (h *header) parse(line string) (e edge, err error) {
	if !h.leads() {
		fields := split(line, h.separator)
		if len(fields) > h.columns || len(fields) <= max(h.from, h.to) {
			return e, fmt.Errorf("the row has %d columns and the header %d", len(fields), h.columns)
		}
		e[0], err = parseVertex(fields[h.from])
		if err == nil {
			e[1], err = parseVertex(fields[h.to])
		}
		return e, err
	}
	e, separator, err := parseEdge(line)
	if err != nil {
		return e, err
	}
	// R writes no name above its row numbers.
	if fields := split(line, separator); len(fields) > h.columns && isVertex(fields[2]) {
		return e, errors.New("the row has more numbers than the header has names: name every column")
	}
	return edge{e[h.from], e[h.to]}, nil
}
