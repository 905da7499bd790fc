package textfile

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func member(text string, extra ...byte) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	w.Extra = extra
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

// block is a member as bgzip writes it, but for its size, which nothing here reads.
func block(text string) string { return member(text, 'B', 'C', 2, 0, 0, 0) }

func read(t *testing.T, content string) (text []byte, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	err = Read(path, func(r io.Reader) (err error) {
		text, err = io.ReadAll(r)
		return err
	})
	return text, err
}

func TestEncodings(t *testing.T) {
	for name, content := range map[string]string{
		"plain":         "a\nb",
		"BOM":           "\ufeffa\nb",
		"UTF-16":        "\xff\xfea\x00\n\x00b\x00",
		"gzip":          member("\ufeffa\nb"),
		"gzip twice":    member(member("a\nb")),
		"members":       member("a") + member("") + member("\nb"),
		"bgzip, joined": block("a") + block("\n") + block("") + block("b") + block(""),
	} {
		text, err := read(t, content)
		assert.NoError(t, err, name)
		assert.Equal(t, "a\nb", string(text), name)
	}
	for _, content := range []string{"", member(""), block("")} {
		text, err := read(t, content)
		assert.NoError(t, err)
		assert.Empty(t, text)
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	for _, whole := range []string{member("one two"), block("one") + block("two") + block("")} {
		for n := 2; n < len(whole); n++ {
			_, err := read(t, whole[:n])
			assert.ErrorContains(t, err, "input: the gzip file is truncated", "%d of %d bytes", n, len(whole))
		}
	}
}

func TestDamageIsAnError(t *testing.T) {
	damaged := []byte(member("one two"))
	damaged[len(damaged)-5]++
	_, err := read(t, string(damaged))
	assert.ErrorIs(t, err, gzip.ErrChecksum)
	_, err = read(t, member("one")+"and then plain text")
	assert.ErrorIs(t, err, gzip.ErrHeader)
}
