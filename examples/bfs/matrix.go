package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// banner matches the first line of a Matrix Market file. Some collections write it with one %.
var banner = regexp.MustCompile(`(?i)^[\s"]*%+\s*MatrixMarket[\s\pZ]+matrix\b`)

// A matrix reads the lines of a Matrix Market file. An entry is an edge from its row to its column.
type matrix struct {
	// A symmetric matrix lists only one of the entries (i, j) and (j, i).
	symmetric, valued, sized bool
	size, declared, present  uint64
}

func parseBanner(line string) (*matrix, error) {
	line = strings.ToLower(line)
	if !strings.Contains(line, "coordinate") {
		return nil, errors.New("only a matrix in coordinate format lists edges")
	}
	return &matrix{
		symmetric: strings.Contains(line, "symmetric") || strings.Contains(line, "hermitian"),
		valued:    !strings.Contains(line, "pattern"),
	}, nil
}

// parse returns the edge on a line, unless that is the first, which has the size.
func (m *matrix) parse(line string) (e edge, ok bool, err error) {
	e, separator, err := parseEdge(line)
	if err != nil {
		return e, false, err
	}
	fields := split(line, separator)
	switch {
	case !m.sized && (len(fields) != 3 || !isVertex(fields[2])):
		return e, false, errors.New("want the matrix's rows, columns and entries")
	case !m.sized && e[0] != e[1]:
		return e, false, fmt.Errorf("a matrix of %d by %d is not square, so its rows and columns are not the same vertices", e[0], e[1])
	case !m.sized:
		m.sized, m.size = true, e[0]
		m.declared, err = parseVertex(fields[2])
		return e, false, err
	case min(e[0], e[1]) < 1 || max(e[0], e[1]) > m.size:
		return e, false, fmt.Errorf("rows and columns go from 1 to %d", m.size)
	case m.valued && len(fields) < 3:
		return e, false, errors.New("the entry has no value")
	}
	m.present++
	return e, true, nil
}

func (m *matrix) end() error {
	switch {
	case !m.sized:
		return errors.New("the matrix has no line with its size")
	case m.present != m.declared:
		return fmt.Errorf("%d entries are declared, but %d present", m.declared, m.present)
	}
	return nil
}
