package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

func TestMain(m *testing.M) { realjob.Main(m, "examples/wordcount") }

const spaces = " \t\n\v\f\r"

func fields(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(spaces, r) })
}

func serial(texts ...string) *report {
	counts := map[string]int64{}
	for _, word := range fields(strings.Join(texts, " ")) {
		counts[word]++
	}
	words := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(words, func(a, b string) int { return int(counts[b] - counts[a]) })
	r := &report{Distinct: int64(len(words))}
	for i, word := range words {
		r.Words += counts[word]
		r.Lengths[min(len(word), 32)-1] += counts[word]
		if i < 10 {
			r.Top = append(r.Top, entry{word, counts[word]})
		}
	}
	return r
}

// prose returns about size bytes with a few common words, many rare ones, and every kind of byte.
func prose(seed uint64, size int) string {
	random := rand.New(rand.NewPCG(seed, 0))
	zipf := rand.NewZipf(random, 1.2, 1, 50_000)
	var b bytes.Buffer
	for b.Len() < size {
		for range 1 + random.IntN(2) {
			b.WriteByte(spaces[random.IntN(len(spaces))])
		}
		letters := rand.NewPCG(zipf.Uint64(), 1)
		for range 1 + letters.Uint64()%40 {
			b.WriteByte(byte(letters.Uint64()))
		}
	}
	return b.String()
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func countInProcess(t *testing.T, ranks int, in input, opts ...mpitest.Option) (got *report) {
	t.Helper()
	mpitest.Run(t, ranks, func(ctx context.Context, world *mpi.Comm) error {
		r, err := count(ctx, world, in)
		if world.Rank() == 0 {
			got = r
		}
		return err
	}, opts...)
	return got
}

func TestAgreesWithSerial(t *testing.T) {
	long := strings.Repeat("0123456789", 500_000) // more than a queue holds
	for name, c := range map[string]struct {
		ranks     int
		pieceSize int64
		files     []string
	}{
		"empty files":           {3, 10, []string{"", ""}},
		"only white space":      {3, 2, []string{spaces}},
		"more ranks than bytes": {8, 1, []string{"a b"}},
		"no final newline":      {2, 3, []string{"one two", "three one"}},
		"tie for tenth place":   {4, 5, []string{"z z y x w v u t s r q p o n m l k j i"}},
		"one file":              {3, 70_001, []string{prose(1, 500_000)}},
		"long words":            {3, 1 << 20, []string{"a " + long + " b\n" + long, long + "!"}},
	} {
		in := input{paths: []string{t.TempDir()}, pieceSize: c.pieceSize}
		for i, text := range c.files {
			write(t, filepath.Join(in.paths[0], fmt.Sprint(i)), text)
		}
		want := serial(c.files...)
		for _, config := range testjob.Sample(t, testjob.Placements()) {
			t.Run(name+"/"+config.Name, func(t *testing.T) {
				got := countInProcess(t, c.ranks, in, config.Options...)
				require.Equal(t, want.String(), got.String())
				assert.True(t, slices.Equal(want.Top, got.Top), "long words differ beyond what is printed")
			})
		}
	}
}

func TestEveryCutGivesEachWordOnce(t *testing.T) {
	const text = "  a bc\r\n\x00\xff\x85\xa0\v\fa\tbc   ghijklm a"
	for _, wrap := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader} {
		for size := 1; size <= len(text); size++ {
			var got []string
			hashes := map[string]uint32{}
			s := splitter{found: func(word []byte, hash uint32) error {
				if earlier, ok := hashes[string(word)]; ok {
					assert.Equal(t, earlier, hash)
				}
				got, hashes[string(word)] = append(got, string(word)), hash
				return nil
			}}
			for start := 0; start < len(text); start += size {
				p := piece{start: int64(start), end: int64(start + size)}
				require.NoError(t, s.split(wrap(strings.NewReader(text[max(start-1, 0):])), p))
			}
			require.Equal(t, fields(text), got, "pieces of %d bytes", size)
		}
	}
}

func TestKnownWordsDoNotAllocate(t *testing.T) {
	text := prose(2, 200_000)
	var owned table
	var record []byte
	s := splitter{found: func(word []byte, hash uint32) error {
		record = appendRecord(record[:0], word, hash)
		owned.add(record)
		return nil
	}}
	var r strings.Reader
	assert.Zero(t, testing.AllocsPerRun(3, func() {
		r.Reset(text)
		_ = s.split(&r, piece{end: toEOF})
	}))
	assert.Equal(t, serial(text).Distinct, owned.report().Distinct)
}

func TestWordsWithOneHashStayApart(t *testing.T) {
	text := prose(5, 20_000)
	var owned table
	for _, word := range fields(text) {
		owned.add(appendRecord(nil, []byte(word), 1<<32-1))
	}
	want := serial(text)
	want.Lengths = histogram{}
	assert.Equal(t, want, owned.report())
}

func TestHashSpreadsRegularWords(t *testing.T) {
	const n = 4096
	for name, word := range map[string]func(int) string{
		"numbers": strconv.Itoa,
		"NULs":    func(i int) string { return strings.Repeat("\x00", i+1) },
	} {
		owners, slots := make([]int, 8), map[uint32]bool{}
		s := splitter{found: func(_ []byte, hash uint32) error {
			owners[owner(hash, len(owners))]++
			slots[hash%n] = true
			return nil
		}}
		for i := range n {
			require.NoError(t, s.split(strings.NewReader(word(i)), piece{end: toEOF}))
		}
		assert.Greater(t, slices.Min(owners), n/10, name)
		assert.Greater(t, len(slots), n/2, name)
	}
}

func TestOutput(t *testing.T) {
	assert.Equal(t, "words=0 distinct=0\n", serial("").String())
	assert.Equal(t, `words=6 distinct=4

commonest words
         2 be
         2 to
         1 not
         1 or

words by length in bytes
   1          0
   2          5 ##################################################
   3          1 ##########
`, serial("to be or not to be").String())
	assert.Contains(t, serial(strings.Repeat("x", 99)).String(), "\n 32+          1 #")
}

func TestWordsAreSafeToPrint(t *testing.T) {
	for word, want := range map[string]string{
		`"fmt"`:                  `"fmt"`,
		"größe":                  "größe",
		"\x1b[2J":                `"\x1b[2J" (escaped)`,
		"caf\xe9":                `"caf\xe9" (escaped)`,
		"\u009b\u202e":           `"\u009b\u202e" (escaped)`,
		strings.Repeat("€", 100): strings.Repeat("€", 66) + " ... (300 bytes)",
	} {
		assert.Equal(t, want, printable(word))
	}
}
