package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/exp/apidiff"
)

// A record holds Go declarations without bodies, by import path. Unlike apidiff's
// own export data, they can be reviewed, and every later Go can read them.
type record map[string]string

const suffix = ".txt"

func readRecord(dir, module string) (record, error) {
	r := record{}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		r[path.Dir(module)+"/"+strings.ReplaceAll(strings.TrimSuffix(entry.Name(), suffix), "-", "/")] = string(text)
	}
	return r, nil
}

func (r record) write(dir, module string) error {
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
		return err
	}
	for pkg, text := range r {
		name := strings.ReplaceAll(strings.TrimPrefix(pkg, path.Dir(module)+"/"), "/", "-")
		if err := os.WriteFile(filepath.Join(dir, name+suffix), []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// check turns the declarations into types.
func (r record) check(module string) (*apidiff.Module, error) {
	files := token.NewFileSet()
	c := &checker{record: r, files: files, checked: map[string]*types.Package{}, standard: importer.ForCompiler(files, "gc", openExport)}
	m := &apidiff.Module{Path: module}
	for path := range r {
		p, err := c.Import(path)
		if err != nil {
			return nil, err
		}
		m.Packages = append(m.Packages, p)
	}
	return m, nil
}

// openExport asks the go command, since the default importer finds nothing in a program built with -trimpath.
func openExport(path string) (io.ReadCloser, error) {
	file, err := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path).Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	return os.Open(strings.TrimSpace(string(file)))
}

// A checker imports packages from a record, or else from the standard library.
type checker struct {
	record
	files    *token.FileSet
	checked  map[string]*types.Package
	standard types.Importer
}

func (c *checker) Import(path string) (*types.Package, error) {
	text, ok := c.record[path]
	if !ok {
		return c.standard.Import(path)
	}
	if p := c.checked[path]; p != nil {
		return p, nil
	}
	file, err := parser.ParseFile(c.files, path, text, 0)
	if err != nil {
		return nil, err
	}
	var failure error
	config := types.Config{Importer: c, IgnoreFuncBodies: true, Error: func(err error) {
		// A missing body is a soft error.
		if e, ok := errors.AsType[types.Error](err); !ok || !e.Soft {
			failure = errors.Join(failure, err)
		}
	}}
	c.checked[path], _ = config.Check(path, c.files, []*ast.File{file}, nil)
	if failure != nil {
		return nil, fmt.Errorf("package %s: %w", path, failure)
	}
	return c.checked[path], nil
}
