package manual_test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

// fragmentImports lists the packages that a fragment may use.
var fragmentImports = []string{
	"context", "encoding/json", "errors", "fmt", "slices", "sync/atomic", "testing", "time",
	"github.com/gorun-hpc/mpi", "github.com/gorun-hpc/mpi/btl", "github.com/gorun-hpc/mpi/btl/btltest",
	"github.com/gorun-hpc/mpi/device", "github.com/gorun-hpc/mpi/device/cuda",
	"github.com/gorun-hpc/mpi/dpu", "github.com/gorun-hpc/mpi/mpitest", "github.com/gorun-hpc/mpi/osc",
}

// commonGivens declares what every page may take for granted.
const commonGivens = "var (ctx context.Context; world *mpi.Comm; err error)"

var (
	packageClause = regexp.MustCompile(`(?m)^package \w+$`)
	// declaration matches the start of a paragraph that cannot stand inside a function.
	declaration = regexp.MustCompile(`^(//.*\n)*(type |func )`)
)

// asFile puts a fragment's statements into a function, which may return an error.
func asFile(name string, b block, givens string) string {
	var declarations, statements strings.Builder
	into, line := &statements, b.line
	for paragraph := range strings.SplitAfterSeq(b.text, "\n\n") {
		if declaration.MatchString(paragraph) {
			into = &declarations
		} else if !strings.HasPrefix(paragraph, "\t") {
			into = &statements
		}
		fmt.Fprintf(into, "//line %s:%d\n%s", name, line, paragraph)
		line += strings.Count(paragraph, "\n")
	}
	return fmt.Sprintf("package main\nimport (\"%s\")\n%s\n%s\n%s\nfunc _() error {\n%s\nreturn nil\n}\n",
		strings.Join(fragmentImports, `"; "`), commonGivens, givens, &declarations, &statements)
}

// A compiler type-checks code against the library as it is built now.
type compiler struct {
	files    *token.FileSet
	importer types.Importer
}

func newCompiler(t *testing.T) compiler {
	list := exec.Command("go", append([]string{"list", "-deps", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, fragmentImports...)...)
	stdout, _ := realjob.Run(t, list, 0)
	exports := map[string]string{}
	for line := range strings.Lines(stdout) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	files := token.NewFileSet()
	return compiler{files, importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, errors.New("add it to fragmentImports")
		}
		return os.Open(exports[path])
	})}
}

// check checks a whole file, or a fragment with the declarations that it takes for granted.
// A fragment may leave variables unused.
func (c compiler) check(name string, b block, givens string) (failure error) {
	source, whole := fmt.Sprintf("//line %s:%d\n%s", name, b.line, b.text), packageClause.MatchString(b.text)
	if !whole {
		source = asFile(name, b, givens)
	}
	file, err := parser.ParseFile(c.files, "", source, 0)
	if err != nil {
		return err
	}
	config := types.Config{Importer: c.importer, Error: func(err error) {
		if whole || !strings.Contains(err.Error(), "and not used") {
			failure = errors.Join(failure, err)
		}
	}}
	_, _ = config.Check("main", c.files, []*ast.File{file}, nil) // every error has gone to Error
	return failure
}

func TestEveryGoBlockCompiles(t *testing.T) {
	c := newCompiler(t)
	for _, p := range allPages(t) {
		givensFile := "testdata/" + strings.ReplaceAll(strings.TrimSuffix(p.name, ".md"), "/", "-") + ".txt"
		givens, _ := os.ReadFile(givensFile) // most pages need none
		for _, b := range p.blocks {
			assert.NotRegexp(t, `^(?i:golang)|^G[oO]`, b.language, "%s:%d: the language is spelt go", p.name, b.line)
			// The tutorial's files refer to each other, and TestTutorial builds them all.
			if b.language == "go" && p.name != tutorial {
				assert.NoError(t, c.check(p.name, b, string(givens)), "variables that the page takes for granted go in test/manual/%s", givensFile)
			}
		}
	}
}

func TestAStaleBlockIsFound(t *testing.T) {
	c := newCompiler(t)
	for text, want := range map[string]string{
		"n := world.Rank()\n\nworld.Gone()\n":     "page.md:12: world.Gone undefined",
		"err := world.Barrier()\n":                "not enough arguments",
		"package main\nfunc main() { n := 1 }\n":  "declared and not used",
		"type t int\n\nfunc (t) f() { gone() }\n": "undefined: gone",
	} {
		assert.ErrorContains(t, c.check("page.md", block{text: text, line: 10}, ""), want)
	}
}
