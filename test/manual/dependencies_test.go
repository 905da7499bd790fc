package manual_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

// commandModules lists the modules that only the commands may use.
var commandModules = []string{"golang.org/x/perf", "golang.org/x/text", "gonum.org/v1/plot"}

// linkedCommandModules returns those of commandModules that go list -deps finds for the given arguments.
func linkedCommandModules(s shell, args string) []string {
	s.t.Helper()
	linked := strings.Fields(s.run("go list -deps -f '{{with .Module}}{{.Path}}{{end}}' " + args))
	return slices.DeleteFunc(slices.Clone(commandModules), func(module string) bool { return !slices.Contains(linked, module) })
}

// purego makes a program need the dynamic loader, even without cgo.
func TestOnlyPackageCUDALinksTheLoader(t *testing.T) {
	t.Parallel()
	const linking = `go list -f '{{range .Deps}}{{if eq . "github.com/ebitengine/purego"}}{{$.ImportPath}}{{end}}{{end}}' ./...`
	s := shell{t, realjob.Root(t), []string{"CGO_ENABLED=0"}}
	assert.Equal(t, []string{settings.Module + "/device/cuda"}, strings.Fields(s.run(linking)))
}

func TestOnlyTheCommandsLinkTheirLibraries(t *testing.T) {
	t.Parallel()
	s := shell{t, realjob.Root(t), []string{"CGO_ENABLED=1"}}
	packages := strings.Fields(s.run(`go list -tags ucx,pmix -f '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}' ./...`))
	public := slices.DeleteFunc(packages, func(path string) bool { return strings.Contains(path+"/", "/internal/") })
	require.Subset(t, public, []string{settings.Module, settings.Module + "/osc", settings.Module + "/mpitest"})
	for _, tags := range []string{"-tags= ", "-tags=ucx,pmix "} {
		assert.Empty(t, linkedCommandModules(s, tags+strings.Join(public, " ")), tags)
	}
	assert.Empty(t, linkedCommandModules(s, "-tags=casesonly ./cmd/gobench"), "the ranks that gobench compare measures")
	assert.Equal(t, commandModules, linkedCommandModules(s, "-tags= ./cmd/..."))
}
