package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// grouped matches a number whose thousands a spreadsheet has set apart with a no-break or thin space.
var grouped = regexp.MustCompile(`^[1-9]\d{0,2}([\x{a0}\x{2009}\x{202f}]\d{3})+\b`)

// An edge is its source and its target.
type edge [2]uint64

func isSeparator(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }

// parseEdge wants the same separator after both vertices: "1,234 5" could mean two edges.
func parseEdge(line string) (e edge, separator byte, err error) {
	from, separator, rest, err := cutVertex(strings.TrimSpace(line))
	if err != nil {
		return e, 0, err
	}
	to, next, rest, err := cutVertex(rest)
	if err == nil && rest != "" && next != separator {
		err = errors.New("mixed separators")
	}
	return edge{from, to}, separator, err
}

// cutVertex cuts off a number and the separator after it, which is ',', ';' or ' ' for any white space.
func cutVertex(text string) (v uint64, separator byte, rest string, err error) {
	end := strings.IndexFunc(text, isSeparator)
	if end < 0 {
		end = len(text)
	}
	if end < len(text) && text[end] >= utf8.RuneSelf && grouped.MatchString(text) {
		return 0, 0, "", fmt.Errorf("%.40q may be one number or two: write vertices in plain digits", grouped.FindString(text))
	}
	v, err = parseVertex(text[:end])
	if err != nil {
		return 0, 0, "", err
	}
	rest = strings.TrimSpace(text[end:])
	if rest != "" && (rest[0] == ',' || rest[0] == ';') {
		return v, rest[0], strings.TrimSpace(rest[1:]), nil
	}
	return v, ' ', rest, nil
}

func parseVertex(field string) (uint64, error) {
	if len(field) > 2 && field[0] == '"' && field[len(field)-1] == '"' {
		field = field[1 : len(field)-1]
	}
	if field == "" {
		return 0, errors.New("a vertex is missing")
	}
	v, err := strconv.ParseUint(plainDigits(field), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("vertex %.40q is not an unsigned 64-bit integer in plain digits", field)
	}
	return v, nil
}

// plainDigits rewrites a whole number that was saved as a float, such as 7.0 or 1.20e+01. It leaves alone
// 7.000, which may be seven thousand, and 1.2E+15 and numbers beyond a float's precision, which have lost digits.
func plainDigits(field string) string {
	whole, rest, _ := strings.Cut(field, ".")
	fraction, exponent, scientific := strings.Cut(strings.ToLower(rest), "e")
	shift, err := strconv.Atoi(exponent)
	switch {
	case whole == "", fraction == "", !scientific && len(fraction) == 3:
	case scientific && (err != nil || shift < 0 || shift > len(fraction)), len(whole)+shift > 15:
	case strings.Trim(fraction[shift:], "0") == "":
		return whole + fraction[:shift]
	}
	return field
}

func isVertex(field string) bool {
	_, err := parseVertex(field)
	return err == nil
}

func allVertices(fields []string) bool {
	return !slices.ContainsFunc(fields, func(field string) bool { return !isVertex(field) })
}

// split returns a line's fields, without the empty ones at its end. The separator ' ' stands for any white space.
func split(line string, separator byte) []string {
	if separator == ' ' {
		line = strings.Join(strings.Fields(line), " ")
	}
	fields := strings.Split(line, string(separator))
	if strings.Contains(line, `"`) {
		r := csv.NewReader(strings.NewReader(line))
		r.Comma, r.LazyQuotes, r.TrimLeadingSpace = rune(separator), true, separator != '\t'
		fields, _ = r.Read() // with lazy quotes, any line is a record
	}
	for i := range fields {
		fields[i] = strings.TrimSpace(fields[i])
	}
	for len(fields) > 0 && fields[len(fields)-1] == "" {
		fields = fields[:len(fields)-1]
	}
	return fields
}
