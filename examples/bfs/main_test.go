package main

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

func collect(s source) (edges []edge, err error) {
	err = s(func(from, to uint64) error {
		edges = append(edges, edge{from, to})
		return nil
	})
	return edges, err
}

func fromText(text string) source {
	return func(add func(from, to uint64) error) error {
		return readEdges(iotest.OneByteReader(strings.NewReader(text)), false, add)
	}
}

func serial(edges []edge, directed bool) result {
	neighbours, vertices := map[uint64][]uint64{}, map[uint64]bool{}
	for _, e := range edges {
		vertices[e[0]], vertices[e[1]] = true, true
		neighbours[e[0]] = append(neighbours[e[0]], e[1])
		if !directed {
			neighbours[e[1]] = append(neighbours[e[1]], e[0])
		}
	}
	r := result{vertices: len(vertices), edges: len(edges), root: edges[0][0]}
	distance := map[uint64]int{r.root: 0}
	for queue := []uint64{r.root}; len(queue) > 0; queue = queue[1:] {
		d := distance[queue[0]]
		if d == len(r.levels) {
			r.levels = append(r.levels, 0)
		}
		r.levels[d]++
		for _, v := range neighbours[queue[0]] {
			if _, seen := distance[v]; !seen {
				distance[v], queue = d+1, append(queue, v)
			}
		}
	}
	return r
}

func TestAgreesWithSerial(t *testing.T) {
	const scale = 10
	edges, err := collect(kronecker(scale, 0, 1))
	require.NoError(t, err)
	for ranks, directed := range map[int]bool{1: false, 3: true, 4: false} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			want := serial(edges, directed)
			require.Greater(t, len(want.levels), 3)
			testjob.Each(t, testjob.Placements(), ranks, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
				got, err := run(ctx, world, kronecker(scale, world.Rank(), ranks), options{directed: directed})
				assert.Equal(t, want, got)
				return err
			})
		})
	}
}

func TestRoot(t *testing.T) {
	mpitest.Run(t, 1, func(ctx context.Context, world *mpi.Comm) error {
		const text = "1 2\n2 18446744073709551615\n7 8\n"
		got, err := run(ctx, world, fromText(text), options{root: new(uint64(2))})
		assert.Equal(t, result{vertices: 5, edges: 3, root: 2, levels: []int{1, 2}}, got)
		_, missing := run(ctx, world, fromText(text), options{root: new(uint64(3))})
		assert.ErrorContains(t, missing, "vertex 3, is not in the graph")
		_, empty := run(ctx, world, fromText("# nothing\n"), options{})
		assert.ErrorContains(t, empty, "no edges")
		return err
	})
}

func TestFormats(t *testing.T) {
	for _, text := range []string{
		"# Nodes: 3\n# From\tTo\n1\t2\n30\t1\n",
		"% sym\r\n 1  2 \r\n\r\n30 1",
		"1 2\r30 1\r",
		"target,source\n2.0,1.0\n1,30\n",
		"To Node\tFrom Node\tweight\n2\t1\t5\n1\t30\t5\n",
		"source id,target id\n1,2\n30,1\n",
		`"# quoted",""` + "\n1,2\n30,1\n",
		"\ufeffsource,target\n1,2\n,\n30, 1,\n",
		`"node_1";"node_2"` + "\n\"1\";\"2\"\n30;1;0,5\n",
		"1 2 0.5 # weighted\n030\u00a01 {'weight': 2}\n",
		"%%MatrixMarket matrix coordinate pattern general\n30 30 2\n1 2\n30 1\n",
	} {
		got, err := collect(fromText(text))
		assert.NoError(t, err, "%q", text)
		assert.Equal(t, []edge{{1, 2}, {30, 1}}, got, "%q", text)
	}
}

func TestBadInput(t *testing.T) {
	for text, want := range map[string]string{
		"# c\r\n1 2\r\n\r\n3\r\n":  `line 4: a vertex is missing in "3"`,
		"1 2\nfrom to\n":           `line 2: vertex "from" is not`,
		"1 x\n":                    `line 1: vertex "x" is not`,
		"1 2\r-3 4\r":              `line 2: vertex "-3" is not`,
		"1 2.5\n":                  `line 1: vertex "2.5" is not`,
		"1 18446744073709551616\n": `line 1: vertex "18446744073709551616" is not`,
		"1,2\n#N/A,3\n":            `line 2: vertex "#N/A" is not`,
		"2;3.000\n":                `line 1: vertex "3.000" is not`,
		"1,,2\n":                   "line 1: a vertex is missing",
		"3\t1\u00a0400\t1\n":       `line 1: "1\u00a0400" may be one number or two`,
		"1,234 5\n":                "line 1: mixed separators",
	} {
		_, err := collect(fromText(text))
		assert.ErrorContains(t, err, want, "%q", text)
	}
	assert.ErrorContains(t, readEdges(strings.NewReader(strings.Repeat("1", 2*maxLine)), false, nil), "line 1: ")
}
