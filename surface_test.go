package mpi_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
)

// opaque has the types that are defined as an internal one, so that another package can convert to them.
var opaque = map[string]reflect.Type{"Comm": reflect.TypeFor[mpi.Comm](), "Worker": reflect.TypeFor[dpu.Worker]()}

func TestOpaqueTypesShowNoField(t *testing.T) {
	for name, typ := range opaque {
		for field := range typ.Fields() {
			assert.False(t, field.IsExported() || field.Anonymous, "%s.%s", name, field.Name)
		}
	}
}

// An internal type in an exported declaration could never change again.
func TestNoInternalTypeIsExported(t *testing.T) {
	for _, dir := range []string{".", "osc", "dpu", "mpitest", "btl", "btl/*"} {
		names, err := filepath.Glob(dir + "/*.go")
		require.NoError(t, err)
		require.NotEmpty(t, names)
		for _, name := range names {
			if !strings.HasSuffix(name, "_test.go") {
				assert.Empty(t, internalTypesExportedBy(t, name), name)
			}
		}
	}
}

func internalTypesExportedBy(t *testing.T, name string) (found []string) {
	file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
	require.NoError(t, err)
	internal := map[string]bool{}
	for _, spec := range file.Imports {
		imported := strings.Trim(spec.Path.Value, `"`)
		internal[path.Base(imported)] = strings.Contains(imported, "/internal/")
	}
	ast.FileExports(file)
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncDecl:
			n.Body = nil
			return n.Recv == nil || ast.IsExported(typeName(n.Recv.List[0].Type))
		case *ast.ValueSpec:
			n.Values = nil
		case *ast.TypeSpec:
			return opaque[n.Name.Name] == nil
		case *ast.SelectorExpr:
			if pkg := typeName(n.X); internal[pkg] {
				found = append(found, pkg+"."+n.Sel.Name)
			}
		}
		return true
	})
	return found
}

// typeName returns the first identifier in an expression.
func typeName(e ast.Expr) string {
	for n := range ast.Preorder(e) {
		if id, ok := n.(*ast.Ident); ok {
			return id.Name
		}
	}
	return ""
}
