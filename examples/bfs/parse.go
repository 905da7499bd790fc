package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// spreadsheetError matches #N/A, #REF! and their like, which stand for a lost vertex and are no comment.
var spreadsheetError = regexp.MustCompile(`^#(N/A|[A-Z/0]+[!?])[,;\t]`)

// A parser remembers what the top of a file has said.
type parser struct {
	// Either matrix or header may be set. If neither is, plain reads the rows.
	matrix *matrix
	header *header
	plain  plain
	// comment is the latest, which may name the columns.
	comment string
	// title is what is wrong with the lines so far, unless they turn out to be a title above the header.
	title   error
	started bool
	line    int
}

// parse returns the edge on the next line, if it has one.
func (p *parser) parse(line string) (e edge, ok bool, err error) {
	p.line++
	// Files that were joined have a byte order mark on later lines too.
	text := strings.TrimPrefix(line, "\ufeff")
	row, comment := text, ""
	if i := strings.IndexAny(text, "#%"); i >= 0 && !spreadsheetError.MatchString(text) {
		row, comment = text[:i], text[i:]
	}
	switch {
	case strings.TrimFunc(row, func(r rune) bool { return isSeparator(r) || r == '"' }) == "":
		err = p.parseComment(comment)
	case p.matrix != nil:
		p.started = true
		e, ok, err = p.matrix.parse(row)
	case p.started:
		e, err = p.parseRow(text, row)
		ok = true
	default:
		return p.parseTop(text, row)
	}
	return e, ok, p.place(err, text)
}

func (p *parser) place(err error, line string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("line %d: %w in %.80q", p.line, err, line)
}

func (p *parser) parseComment(comment string) (err error) {
	switch {
	case banner.MatchString(comment) && p.started:
		return errors.New("a matrix begins after other edges")
	case banner.MatchString(comment):
		p.matrix, err = parseBanner(comment)
	case comment != "":
		p.comment = comment
	}
	return err
}

// parseTop takes the lines up to the first edge. Lines that make no sense pass only above a header that names both vertices.
func (p *parser) parseTop(line, row string) (e edge, ok bool, err error) {
	h, err := parseHeader(row)
	switch {
	case h != nil && h.named:
		p.header, p.title = h, nil
		return e, false, nil
	case h != nil && p.header == nil:
		p.header = h
		return e, false, nil
	case err == nil || p.header != nil:
		if p.header == nil {
			p.header = headerInComment(p.comment, row)
		}
		e, err = p.parseRow(line, row)
	}
	if err != nil {
		p.title = cmp.Or(p.title, p.place(err, line))
		if p.header == nil || !p.header.named {
			return e, false, nil
		}
	}
	p.started = true
	return e, true, p.title
}

// headerInComment returns nil unless a comment names the vertices, and has as many columns as the first row.
func headerInComment(comment, row string) *header {
	h, _ := parseHeader(strings.TrimLeft(comment, "#% "))
	if h == nil || !h.named {
		return nil
	}
	for _, h.separator = range []byte{h.separator, ' ', ',', ';'} {
		if len(split(row, h.separator)) == h.columns {
			return h
		}
	}
	return nil
}

// parseRow takes a line, and the same without its comment.
func (p *parser) parseRow(line, row string) (edge, error) {
	switch {
	case p.header == nil:
		return p.plain.parse(row)
	case p.header.leads():
		return p.header.parse(row)
	}
	// The other columns may have a # or a % of their own.
	if e, err := p.header.parse(line); err == nil {
		return e, nil
	}
	return p.header.parse(row)
}

// end returns what is wrong with the file as a whole.
func (p *parser) end() error {
	if p.matrix != nil {
		return cmp.Or(p.title, p.matrix.end())
	}
	return cmp.Or(p.title, p.plain.end())
}

// plain reads rows that have no header, and looks out for other formats that would pass for them.
type plain struct {
	first []string
	// rest counts the rows after the first, and highest is their highest vertex.
	rest, highest uint64
	// numbers counts the fields of the latest row that had only whole numbers.
	numbers int
}

func (p *plain) parse(row string) (edge, error) {
	e, separator, err := parseEdge(row)
	if err != nil {
		return e, err
	}
	fields := split(row, separator)
	if allVertices(fields) {
		if p.numbers != 0 && p.numbers != len(fields) {
			return e, fmt.Errorf("the row has %d numbers and an earlier one %d: want one edge a line, not a list of neighbours", len(fields), p.numbers)
		}
		p.numbers = len(fields)
	}
	if p.first == nil {
		p.first = fields
	} else {
		p.rest, p.highest = p.rest+1, max(p.highest, e[0], e[1])
	}
	return e, nil
}

func (p *plain) end() error {
	if p.rest < 2 || !allVertices(p.first) || len(p.first) > 3 || len(p.first) == 3 && p.first[0] != p.first[1] {
		return nil
	}
	vertices, _ := parseVertex(p.first[0])
	edges, _ := parseVertex(p.first[len(p.first)-1])
	if edges == p.rest && (vertices == p.highest || vertices == p.highest+1) {
		return fmt.Errorf("the first row, %q, may be an edge or the numbers of vertices and edges: remove it, or name the columns above it", strings.Join(p.first, " "))
	}
	return nil
}
