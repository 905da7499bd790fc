package main

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// parsed spells out what parse emits, with | for a gap.
func parsed(text io.Reader) (string, error) {
	var b strings.Builder
	err := parse(text, func(piece []byte) error {
		for _, code := range piece {
			b.WriteByte((bases + "|")[code])
		}
		return nil
	})
	return b.String(), err
}

func TestFormats(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "",
		"\n \n":                                  "",
		">a\nACGT\n>b CAT\nGG\nTT":               "|ACGT|GGTT",
		"\n>a\r\nac\r\n\r\ngu \r\n":              "|ACGT",
		">a\rAC\rGT\r>b\rA\r":                    "|ACGT|A",
		">\n>a\n\n>b\nA C\tG\n>c":                "|||ACG|",
		";old\n>a\n;note\nAC\n\ufeff>b\nT\n":     "|AC|T",
		">a\nANCrGy-T*\n":                        "|A|C|G||T|",
		"@a\nACGT\n+\n@III\n@b\nGG\n+b\n+>":      "|ACGT|GG",
		"@a\r\nA.N\r\n+\r\n;!!\r\n\r\n":          "|A||",
		"@a\nAC\nGT\n+\n@I\n@\n+\n@b\nA\n+\n@\n": "|ACGT|A",
		"@a\n\n+\n\n@b\nT\n+\nI\n@c\n+":          "||T|",
		">a\nAC\n@b\nG\n+\n>\n>c\nT":             "|AC|G|T",
	} {
		got, err := parsed(iotest.OneByteReader(strings.NewReader(text)))
		assert.NoError(t, err, "%q", text)
		assert.Equal(t, want, got, "%q", text)
	}
}

func TestBadRecords(t *testing.T) {
	for text, want := range map[string]string{
		"ACGT\n":                           "line 1: want a record",
		"BZh91AY\x00\x1b":                  `line 1: want a record that begins with > (FASTA) or @ (FASTQ), not "BZh91AY\x00\x1b"`,
		">a\r\nAC\r\n\r\nMEEP\r\n":         `line 4: "E" is not a nucleotide code`,
		">a\rAC\rGT>b\r":                   `line 3: ">" is not a nucleotide code`,
		">a\nAC\n+\nII\n":                  `line 3: "+" is not a nucleotide code`,
		"@a\nA\n+\nI\n@b\nAC\n":            "line 5: the FASTQ record has no + line",
		"@a\nAC\n@b\nAC\n+\nII\n":          "line 1: the FASTQ record has no + line",
		"@a\nAC\n+\n":                      "line 4: the quality is not as long as the sequence, in the record at line 1",
		"@a\nAC\n+\nIII\n":                 "line 4: the quality is not as long",
		"@a\nACG\n+\nII\n@b\nAC\n+\nII\n":  "line 4: the quality is not as long",
		"@a\nACGT\n+\nII\n@b\nAC\n+\nII\n": "line 6: want a record",
		"@a\nAC\n+\nII\nb\nAC\n+\nII\n":    "line 5: want a record",
	} {
		_, err := parsed(strings.NewReader(text))
		assert.ErrorContains(t, err, want, "%q", text)
	}
}

func TestLongLines(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		for _, n := range []int{maxPiece - 2, maxPiece - 1, maxPiece, 2*maxPiece - 1, 5*maxPiece + 1} {
			line := func(s string) string { return strings.Repeat(s, n) + end }
			got, err := parsed(strings.NewReader(line(">") + line("C") + line("@") + line("G") + line("+") + line("@") + "bad"))
			require.ErrorContains(t, err, "line 7: want a record", "%d %q", n, end)
			require.True(t, got == "|"+strings.Repeat("C", n)+"|"+strings.Repeat("G", n), "%d %q", n, end)
		}
	}
}
