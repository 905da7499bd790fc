// Package layers_test checks the module's imports against the table in docs/architecture.md.
package layers_test

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
)

const page = "docs/architecture.md"

// An order lists directories from the top down. One that ends in /... stands for all below it too.
type order []string

func readOrder(t *testing.T, module fs.FS) (o order) {
	text, err := fs.ReadFile(module, page)
	require.NoError(t, err)
	_, table, _ := strings.Cut(string(text), "| Path | Job |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	for row := range strings.Lines(table) {
		for _, name := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(strings.Split(row, "|")[1], -1) {
			o = append(o, name[1])
		}
	}
	return o
}

// place returns the index of a package's entry, or -1.
func (o order) place(dir string) int {
	return slices.IndexFunc(o, func(entry string) bool {
		tree, isTree := strings.CutSuffix(entry, "...")
		return entry == dir || isTree && strings.HasPrefix(dir+"/", tree)
	})
}

// readImports returns what each package imports from the module, with any build tags. Tests may import anything.
func readImports(t *testing.T, module fs.FS) map[string][]string {
	imports := map[string][]string{}
	require.NoError(t, fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir():
			if _, err := fs.Stat(module, name+"/go.mod"); err == nil || entry.Name() == "testdata" || entry.Name()[0] == '.' {
				return fs.SkipDir
			}
			return nil
		case path.Ext(name) != ".go":
			return nil
		}
		text, err := fs.ReadFile(module, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
		if err != nil {
			return err
		}
		list := imports[path.Dir(name)]
		for _, spec := range file.Imports {
			if dir, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), settings.Module); ours && !strings.HasSuffix(name, "_test.go") {
				list = append(list, path.Clean("."+dir))
			}
		}
		imports[path.Dir(name)] = list
		return nil
	}))
	return imports
}

func violations(t *testing.T, module fs.FS) (found []string) {
	o, used := readOrder(t, module), map[int]bool{}
	for dir, imports := range readImports(t, module) {
		place := o.place(dir)
		used[place] = true
		if place < 0 {
			found = append(found, dir+" has no place")
		}
		for _, imported := range imports {
			if above := o.place(imported); above >= 0 && above < place {
				found = append(found, fmt.Sprintf("%s imports %s, which is above it", dir, imported))
			}
		}
	}
	for i, entry := range o {
		if !used[i] {
			found = append(found, entry+" is no package")
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestImportsPointDown(t *testing.T) {
	assert.Empty(t, violations(t, os.DirFS("../..")), "see the table in "+page)
}

// The tree shows the architecture only as long as it is narrow, and each folder says what it is for.
func TestInternalHasFewFoldersThatEachStateTheirJob(t *testing.T) {
	const internal = "../../internal"
	folders, err := os.ReadDir(internal)
	require.NoError(t, err)
	assert.LessOrEqual(t, len(folders), 14)
	for _, folder := range folders {
		names, err := filepath.Glob(filepath.Join(internal, folder.Name(), "*.go"))
		require.NoError(t, err)
		var comments []string
		for _, name := range names {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.PackageClauseOnly|parser.ParseComments)
			require.NoError(t, err)
			if strings.HasPrefix(file.Doc.Text(), "Package "+folder.Name()+" ") {
				comments = append(comments, name)
			}
		}
		assert.Len(t, comments, 1, "package comments of %s", folder.Name())
	}
}

func TestViolationsAreFound(t *testing.T) {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	importing := func(dir string) *fstest.MapFile {
		return file("//go:build never\n\npackage p\nimport _ \"" + settings.Module + dir + `"`)
	}
	assert.Equal(t, []string{"gone is no package", "low imports ., which is above it", "low/new has no place"}, violations(t, fstest.MapFS{
		page:            file("| Path | Job |\n|---|---|\n| `top/...`, `.` | `x` |\n| `low`, `gone` | |\n"),
		"top/a/a.go":    importing(""),
		"root.go":       importing("/low"),
		"root_test.go":  importing("/top/a"),
		"low/low.go":    importing(""),
		"low/new/in.go": importing("/low"),
	}))
}
