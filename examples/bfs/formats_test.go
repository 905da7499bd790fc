package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheHeaderSaysWhichColumnsAreVertices(t *testing.T) {
	for _, text := range []string{
		",source,target\n0,1,2\n1,30,1\n",
		",0,1\n0,1,2\n1,30,1\n",
		"\tu\tv\n0\t1\t2\n1\t30\t1\n",
		"Unnamed: 0,a,b,weight\n0,1,2,7\n1,30,1,7\n",
		`"","from","to"` + "\n\"1\",1,2\n\"2\",30,1\n",
		"weight,dst,src\n5,2,1\n5,1,30\n",
		"weight u v\n5 1 2\n5 30 1\n",
		"label;Source;share;Target\n\"a; #1\";1;5%;2\nb c;30;;1\n",
		"id,node_1,node_2,colour\n7,1,2,red\n8,30,1,red\n",
		"id_1,id_2,colour\n1,2,3\n30,1,3\n",
		"weight,target,source,\n5,2,1,0\n5,1,30,1\n",
		"1.000000000000000000e+00 2.000000\n3.0E+01 1.00\n",
		"target,other\n2,1\n1,30\n",
		"Weight (kg),Source,Target\n5,1,2\n5,30,1\n",
		"# weight,target,source\n5,2,1\n5,1,30\n",
		"# edges go from left to right\n1 2\n30 1\n",
		"sep=;\nsource;target\n1;2\n30;1\n",
		"Roads of the county\nExported 2026-01-02,,\n\nsource,target\n1,2\n30,1\n",
		"source,target\n1,2,0.5\n30,1,0.5\n",
	} {
		got, err := collect(fromText(text))
		assert.NoError(t, err, "%q", text)
		assert.Equal(t, []edge{{1, 2}, {30, 1}}, got, "%q", text)
	}
}

func TestASymmetricMatrixHoldsBothDirections(t *testing.T) {
	for _, banner := range []string{
		"%%MatrixMarket matrix coordinate pattern symmetric",
		"%MatrixMarket matrix coordinate integer skew-symmetric",
		"\ufeff%%matrixmarket MATRIX Coordinate Real Hermitian",
	} {
		for directed, want := range map[bool][]edge{true: {{3, 1}, {1, 3}, {2, 2}}, false: {{3, 1}, {2, 2}}} {
			got, err := collect(func(add func(from, to uint64) error) error {
				return readEdges(strings.NewReader(banner+"\n% from to\n3 3 2\n3 1 5\n2 2 5\n"), directed, add)
			})
			assert.NoError(t, err, banner)
			assert.Equal(t, want, got, banner)
		}
	}
}

func TestIncompleteOrAmbiguousInput(t *testing.T) {
	const pattern, reals = "%%MatrixMarket matrix coordinate pattern general\n", "%%MatrixMarket matrix coordinate real general\n"
	for text, want := range map[string]string{
		pattern + "9 9 4\n1 2\n":    "4 entries are declared, but 1 present",
		pattern + "9 9 1\n1 2\n3 4": "1 entries are declared, but 2 present",
		pattern:                     "no line with its size",
		pattern + "1 2\n2 3\n":      "line 2: want the matrix's rows, columns and entries",
		pattern + "3 4 1\n1 2\n":    "line 2: a matrix of 3 by 4 is not square",
		pattern + "3 3 1\n0 2\n":    "line 3: rows and columns go from 1 to 3",
		pattern + "3 3 1\n1 4\n":    "line 3: rows and columns go from 1 to 3",
		reals + "30 30 1\n1 2":      "line 3: the entry has no value",
		"%%MatrixMarket matrix array real general\n2 2\n1\n": "line 1: only a matrix in coordinate format",
		"1 2\n" + pattern:                    "line 2: a matrix begins after other edges",
		"\"from\" \"to\"\n\"1\" 10 20\n":     "line 2: the row has more numbers than the header has names",
		"source,target\n1,2\n1,234,5\n":      "line 3: the row has more numbers than the header has names",
		"trip,boarded,left\n1,10,20\n":       "line 1: cannot tell which two columns",
		"weight,target\n1,2\n":               "line 1: cannot tell which two columns",
		"1 1.2E+05\n":                        `vertex "1.2E+05" is not`,
		"1 1.25e+01\n":                       `vertex "1.25e+01" is not`,
		"1 9007199254740992.0\n":             `vertex "9007199254740992.0" is not`,
		"source,src,target\n1,2,3\n":         "line 1: cannot tell which two columns",
		"w,source,target\n1,5,2,3\n":         "line 2: the row has 4 columns and the header 3",
		"w,source,target\n2,3\n":             "line 2: the row has 2 columns and the header 3",
		"ann bob\nbob cy\n1 2\n":             `line 2: vertex "bob" is not`,
		"ann bob\nbob cy\n":                  `line 2: vertex "bob" is not`,
		"1 2 3 4\n2 3\n":                     "line 2: the row has 2 numbers and an earlier one 4",
		"4 3\n1 2\n2 3\n3 4\n":               "may be an edge or the numbers of vertices and edges",
		"4 4 3\n1 2 0.5\n2 3 0.5\n3 4 0.5\n": "may be an edge or the numbers of vertices and edges",
	} {
		_, err := collect(fromText(text))
		assert.ErrorContains(t, err, want, "%q", text)
	}
}
