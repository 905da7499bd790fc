package main

import (
	"errors"
	"go/types"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// load returns the path of the module in dir, and the packages that others can import, each after those it imports.
func load(dir string) (module string, public []*types.Package, err error) {
	config := &packages.Config{
		Mode: packages.NeedName | packages.NeedFiles | packages.NeedModule | packages.NeedImports | packages.NeedDeps,
		Dir:  dir, BuildFlags: []string{"-tags=ucx"},
		// This is the build that has every file that exports something.
		Env: append(os.Environ(), "GOOS=linux", "CGO_ENABLED=1", "GOWORK=off"),
	}
	all, err := packages.Load(config, "./...")
	if err != nil {
		return "", nil, err
	}
	if len(all) == 0 || all[0].Module == nil {
		return "", nil, errors.New("no module is in " + dir)
	}
	var paths []string
	for p := range packages.Postorder(all) {
		if slices.Contains(all, p) && p.Name != "main" && len(p.GoFiles) > 0 && isStable(p) {
			paths = append(paths, p.PkgPath)
		}
	}
	config.Mode = packages.NeedName | packages.NeedTypes
	typed, err := packages.Load(config, paths...)
	if err != nil {
		return "", nil, err
	}
	if packages.PrintErrors(typed) > 0 {
		return "", nil, errors.New("the module does not compile with -tags ucx, which needs gcc, pkg-config and libucx-dev")
	}
	for _, p := range typed {
		public = append(public, p.Types)
	}
	slices.SortFunc(public, func(a, b *types.Package) int { return slices.Index(paths, a.Path()) - slices.Index(paths, b.Path()) })
	return all[0].Module.Path, public, nil
}

// isStable reports whether later releases keep a package's names. pml can be imported, and says that its names may change.
func isStable(p *packages.Package) bool {
	dir := strings.TrimPrefix(p.PkgPath, p.Module.Path) + "/"
	return !strings.Contains(dir, "/internal/") && !strings.HasPrefix(dir, "/test/") && dir != "/pml/"
}
