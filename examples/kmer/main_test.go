package main

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

// reference returns the program's output for some sequences. It works on text, and shares no code with the program.
func reference(sequences []string, o options) string {
	complement := strings.NewReplacer("A", "T", "C", "G", "G", "C", "T", "A")
	counts, total, unique := map[string]int{}, 0, 0
	for _, run := range regexp.MustCompile("[ACGT]+").FindAllString(strings.ToUpper(strings.Join(sequences, " ")), -1) {
		for ; len(run) >= o.k; run = run[1:] {
			word := run[:o.k]
			if o.canonical {
				other := []byte(complement.Replace(word))
				slices.Reverse(other)
				word = min(word, string(other))
			}
			counts[word]++
			total++
		}
	}
	words := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(words, func(a, b string) int { return counts[b] - counts[a] })
	var top strings.Builder
	for i, word := range words {
		if counts[word] == 1 {
			unique++
		}
		if i < o.top {
			fmt.Fprintln(&top, word, counts[word])
		}
	}
	return fmt.Sprintf("k=%d kmers=%d distinct=%d unique=%d\n%s", o.k, total, len(words), unique, &top)
}

func genome(length int) string {
	random := rand.New(rand.NewPCG(1, 2))
	text := make([]byte, length)
	for i := range text {
		text[i] = "ACGTacgt"[random.IntN(8)]
		if random.IntN(500) == 0 {
			text[i] = 'N'
		}
	}
	return string(text)
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// sample returns a FASTA file with a line of several chunks, an empty file and a FASTQ file, and their sequences.
func sample(t *testing.T) (paths, sequences []string) {
	g := genome(5000)
	sequences = []string{strings.Repeat(g, 30), strings.Repeat("A", 40), strings.Repeat("T", 35)}
	fasta := ">\n" + strings.Join(sequences, "\n>\n")
	var fastq strings.Builder
	for read := range slices.Chunk([]byte(genome(7000)), 100) {
		fmt.Fprintf(&fastq, "@read\n%s\n+\n%s\n", read, strings.Repeat("@", len(read)))
		sequences = append(sequences, string(read))
	}
	return []string{write(t, fasta), write(t, ""), write(t, fastq.String())}, sequences
}

func output(t *testing.T, ranks int, paths []string, o options, opts ...mpitest.Option) string {
	t.Helper()
	var out strings.Builder
	mpitest.Run(t, ranks, func(ctx context.Context, world *mpi.Comm) error {
		r, err := count(ctx, world, paths, o)
		if err != nil || world.Rank() != 0 {
			return err
		}
		return r.write(&out, o.k)
	}, opts...)
	return out.String()
}

func TestEveryPlacementAgreesWithTheReference(t *testing.T) {
	paths, sequences := sample(t)
	o := options{k: 21, top: 8000, distinct: 8000, check: true}
	want := reference(sequences, o)
	for _, config := range testjob.Placements() {
		for _, ranks := range []int{1, 3} {
			t.Run(fmt.Sprintf("%s,n=%d", config.Name, ranks), func(t *testing.T) {
				assert.Equal(t, want, output(t, ranks, paths, o, config.Options...))
			})
		}
	}
}

func TestOptionsAgreeWithTheReference(t *testing.T) {
	paths, sequences := sample(t)
	for i, o := range []options{
		{k: 1, top: 10}, {k: 1, top: 1, canonical: true}, {k: 4, top: 200, canonical: true}, {k: 16},
		{k: 31, top: 7, canonical: true}, {k: 32, top: 8000}, {k: 32, top: 8000, canonical: true},
	} {
		o.distinct = 50_000
		assert.Equal(t, reference(sequences, o), output(t, 1+i, paths, o), "%+v", o)
	}
	assert.Equal(t, "k=5 kmers=0 distinct=0 unique=0\n", output(t, 2, paths[1:2], options{k: 5, top: 1, distinct: 1, check: true}))
}

func TestTheLimitIsTheSameForAnyNumberOfRanks(t *testing.T) {
	path := write(t, ">\n"+genome(20_000))
	for _, ranks := range []int{1, 4} {
		assert.Contains(t, output(t, ranks, []string{path}, options{k: 4, distinct: 256}), "distinct=256 ")
		mpitest.Run(t, ranks, func(ctx context.Context, world *mpi.Comm) error {
			_, err := count(ctx, world, []string{path}, options{k: 4, distinct: 255})
			if world.Rank() == 0 {
				assert.ErrorContains(t, err, "more than 255 distinct k-mers, so raise -distinct")
			}
			return nil
		})
	}
}

func TestCompareFindsADifference(t *testing.T) {
	mpitest.Run(t, 1, func(ctx context.Context, world *mpi.Comm) error {
		tab, err := newTable(ctx, world, options{k: 2, distinct: 10})
		require.NoError(t, err)
		require.NoError(t, tab.add(ctx, []byte{0, 0, 0, 1}))
		require.NoError(t, tab.window.Fence(ctx))
		assert.NoError(t, tab.compare(ctx, map[kmer]uint64{0: 2, 1: 1}, 2))
		assert.EqualError(t, tab.compare(ctx, map[kmer]uint64{0: 2, 1: 3}, 2), "the table has AC 1 times, and the serial count 3")
		assert.ErrorContains(t, tab.compare(ctx, map[kmer]uint64{0: 2}, 2), "2 distinct k-mers, and the serial count 1")
		return tab.window.Close(ctx)
	})
}
