package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strings"
)

// A base's code is its index here, so that 3-code is its complement.
const bases = "ACGT"

// The codes of other characters.
const (
	gap = 4 + iota // no k-mer spans it
	blank
	invalid
)

var codes = func() (codes [256]byte) {
	for i := range codes {
		codes[i] = invalid
	}
	for code, letters := range [...]string{"A", "C", "G", "TU", gap: "NRYSWKMBDHVX-.*", blank: " \t"} {
		for _, letter := range letters + strings.ToLower(letters) {
			codes[letter] = byte(code)
		}
	}
	return codes
}()

// maxPiece is the most of a line that is held at a time.
const maxPiece = 1 << 15

// A section is the part of a file that a parser is in.
type section int

const (
	betweenRecords section = iota
	fastaSequence
	fastqSequence
	fastqQuality
)

// A parser reads FASTA and FASTQ records, whose lines may be wrapped or of any length.
type parser struct {
	section section
	line    int
	// begun says that the line has had more than blanks, and skipped that the rest of it is of no use.
	begun, skipped bool
	// The record begins at headerLine, and its quality at qualityLine.
	headerLine, qualityLine int
	// owed is the number of bases that have no quality value yet.
	owed int
}

// parse hands the codes of all sequences to emit, in pieces, with a gap before each sequence.
func parse(text io.Reader, emit func(piece []byte) error) error {
	pieces := bufio.NewScanner(text)
	pieces.Buffer(make([]byte, maxPiece), 2*maxPiece)
	pieces.Split(splitPieces)
	p := parser{line: 1}
	var coded []byte
	for pieces.Scan() {
		piece := pieces.Bytes()
		var err error
		if coded, err = p.take(coded[:0], bytes.TrimSpace(piece)); err != nil {
			return err
		}
		if err := emit(coded); err != nil {
			return err
		}
		if last := piece[len(piece)-1]; last == '\n' || last == '\r' {
			p.line, p.begun, p.skipped = p.line+1, false, false
		}
	}
	switch {
	case pieces.Err() != nil:
		return fmt.Errorf("line %d: %w", p.line, pieces.Err())
	case p.section == fastqSequence:
		return p.noQuality()
	case p.section == fastqQuality && p.owed > 0:
		return p.wrongQuality()
	}
	return nil
}

// splitPieces yields a line with its end, which is LF, CRLF or CR, or else a piece of a long line.
func splitPieces(data []byte, atEOF bool) (advance int, piece []byte, err error) {
	n := bytes.IndexByte(data, '\n') + 1
	if n == 0 {
		n = len(data)
	}
	cr := bytes.IndexByte(data[:n], '\r')
	switch {
	case n == 0:
		return 0, nil, nil
	case cr >= 0 && cr+1 < n && data[cr+1] != '\n':
		n = cr + 1
	case data[n-1] == '\n' || atEOF:
	case n < maxPiece:
		return 0, nil, nil
	case cr >= 0: // an LF may follow
		n--
	}
	return n, data[:n], nil
}

// take reads a piece of a line, and appends its codes.
func (p *parser) take(coded, piece []byte) ([]byte, error) {
	if !p.begun {
		piece = bytes.TrimPrefix(piece, []byte("\ufeff")) // cat leaves one where each file began
		if len(piece) == 0 {
			return coded, nil
		}
		if err := p.beginLine(piece); err != nil {
			return nil, err
		}
		if p.line == p.headerLine {
			coded = append(coded, gap)
		}
	}
	switch {
	case p.skipped:
	case p.section == fastqQuality:
		if p.owed -= len(piece); p.owed < 0 {
			return nil, p.wrongQuality()
		}
	default:
		for i, letter := range piece {
			switch code := codes[letter]; code {
			case invalid:
				return nil, fmt.Errorf("line %d: %.1q is not a nucleotide code", p.line, piece[i:])
			case blank:
			default:
				coded = append(coded, code)
			}
		}
		p.owed += len(coded)
	}
	return coded, nil
}

// beginLine tells from its start what a line is.
func (p *parser) beginLine(start []byte) error {
	p.begun = true
	if p.section == fastqQuality && p.owed == 0 {
		p.section = betweenRecords
	}
	switch mark := start[0]; {
	case p.section == fastqQuality: // any character is a quality value, @ and + too
	case p.section == fastqSequence && mark == '+':
		p.section, p.qualityLine, p.skipped = fastqQuality, p.line+1, true
	case p.section == fastqSequence && (mark == '@' || mark == '>'):
		return p.noQuality()
	case mark == '>':
		p.section, p.headerLine, p.skipped = fastaSequence, p.line, true
	case mark == '@':
		p.section, p.headerLine, p.skipped, p.owed = fastqSequence, p.line, true, 0
	case mark == ';': // a comment, in old FASTA files
		p.skipped = true
	case p.section == betweenRecords:
		return fmt.Errorf("line %d: want a record that begins with > (FASTA) or @ (FASTQ), not %.20q", p.line, start)
	}
	return nil
}

func (p *parser) noQuality() error {
	return fmt.Errorf("line %d: the FASTQ record has no + line and no quality", p.headerLine)
}

func (p *parser) wrongQuality() error {
	return fmt.Errorf("line %d: the quality is not as long as the sequence, in the record at line %d", p.qualityLine, p.headerLine)
}
