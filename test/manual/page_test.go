// Package manual_test holds the documentation to its word.
package manual_test

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

func TestMain(m *testing.M) { realjob.Main(m, "cmd/...") }

// A page is a Markdown file.
type page struct {
	// name is its path in the module.
	name     string
	blocks   []block
	links    []string
	headings []string
}

// A block is fenced code.
type block struct {
	language, text string
	line           int
	// after is the last piece of inline code before it.
	after string
}

func tree(t *testing.T) fs.FS { return os.DirFS(realjob.Root(t)) }

func readPage(t *testing.T, name string) page {
	t.Helper()
	source, err := fs.ReadFile(tree(t), name)
	require.NoError(t, err)
	p := page{name: name}
	var inline string
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	require.NoError(t, ast.Walk(document, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := n.(type) {
		case *ast.Heading:
			p.headings = append(p.headings, string(n.Lines().Value(source)))
		case *ast.Link:
			p.links = append(p.links, string(n.Destination))
		case *ast.Image:
			p.links = append(p.links, string(n.Destination))
		case *ast.CodeSpan:
			inline = string(n.FirstChild().(*ast.Text).Value(source))
		case *ast.FencedCodeBlock:
			line := 1 + strings.Count(string(source[:n.Lines().At(0).Start]), "\n")
			p.blocks = append(p.blocks, block{string(n.Language(source)), string(n.Lines().Value(source)), line, inline})
		}
		return ast.WalkContinue, nil
	}))
	return p
}

// allPages returns every Markdown file of the module.
func allPages(t *testing.T) (pages []page) {
	t.Helper()
	require.NoError(t, fs.WalkDir(tree(t), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err == nil && (name == ".git" || name == "dist") && entry.IsDir():
			return fs.SkipDir
		case path.Ext(name) == ".md":
			pages = append(pages, readPage(t, name))
		}
		return err
	}))
	require.NotEmpty(t, pages)
	return pages
}

// code returns the page's blocks in one language.
func (p page) code(language string) (blocks []block) {
	for _, b := range p.blocks {
		if b.language == language {
			blocks = append(blocks, b)
		}
	}
	return blocks
}
