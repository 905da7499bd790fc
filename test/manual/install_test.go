//go:build install && linux && amd64

package manual_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

const (
	version = "v0.1.0"
	counted = "words=5 distinct=3\n"
	// compare is the shortest comparison.
	compare = " compare -cases pingpong -settings shm -rounds 1 -time 1ms"
)

var commands = []string{"gorun", "godpu", "gobench"}

// stranger returns the shell of somebody who has Go, git and a repository of the working tree, in $REPO,
// but no C compiler. Nothing there can reach the network: this machine's module cache is the only proxy.
func stranger(t *testing.T) shell {
	tools, home := t.TempDir(), t.TempDir()
	for name, debianPackage := range map[string]string{"go": "golang", "git": "git", "tar": "tar", "gzip": "gzip", "sha256sum": "coreutils"} {
		require.NoError(t, os.Symlink(testenv.Program(t, name, debianPackage), filepath.Join(tools, name)))
	}
	checkout := shell{t, realjob.Root(t), []string{"COPY=" + home + "/repo"}}
	checkout.run(`mkdir "$COPY"; git ls-files -z --cached --others --exclude-standard | tar -c --null -T - --ignore-failed-read | tar -x -C "$COPY"`)
	s := shell{t, home, []string{
		"PATH=" + home + "/bin:" + tools, "GOBIN=" + home + "/bin", "REPO=file://" + home + "/repo", "TEXTS=" + home + "/texts",
		"GOMODCACHE=" + home + "/modules", "GOSUMDB=off", "GOPRIVATE=", "GONOPROXY=", "GOWORK=", "CGO_ENABLED=",
		"GOPROXY=file://" + strings.TrimSpace(checkout.run("go mod download; go env GOMODCACHE")) + "/cache/download",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		// With -trimpath, these builds and those of a release share what they compile.
		"GOFLAGS=-modcacherw -trimpath",
	}}
	s.save("texts", "one two three\ntwo one\n")
	s.run(`cd repo; git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm test; git tag ` + version)
	require.Equal(t, "0\n", s.run("go env CGO_ENABLED"))
	return s
}

// elsewhere returns the shell in a new directory, with more variables.
func (s shell) elsewhere(t *testing.T, env ...string) shell {
	return shell{t, t.TempDir(), slices.Concat(s.env, env)}
}

// withC gives the shell this machine's programs too.
func (s shell) withC(t *testing.T, env ...string) shell {
	return s.elsewhere(t, append(env, "PATH="+strings.TrimSpace(s.run(`echo "$PATH"`))+":"+os.Getenv("PATH"))...)
}

// blockWith returns the first sh block of a page whose first line holds text.
func blockWith(t *testing.T, name, text string) string {
	t.Helper()
	for _, b := range readPage(t, name).code("sh") {
		if first, _, _ := strings.Cut(b.text, "\n"); strings.Contains(first, text) {
			return b.text
		}
	}
	require.FailNow(t, "no such block", "%q in %s", text, name)
	return ""
}

// installSteps returns the commands of the page.
func installSteps(t *testing.T) (variables, goInstall, newModule, unpack string) {
	b := readPage(t, "docs/install.md").code("sh")
	require.Len(t, b, 4)
	return b[0].text, b[1].text, b[2].text, b[3].text
}

func TestInstallFromAGitURL(t *testing.T) {
	t.Parallel()
	variables, goInstall, newModule, _ := installSteps(t)
	s := stranger(t)
	assert.Contains(t, s.run(variables+goInstall), counted)
	for _, name := range commands {
		assert.Contains(t, s.run(name+" --version"), name+" "+version+" ")
	}

	t.Run("a new module", func(t *testing.T) {
		module := s.elsewhere(t)
		module.save("main.go", readmeProgram(t))
		assertReadmeProgramRan(t, module.run(variables+newModule))
		// A program with procedures is its own worker, so gorun would not have to build one with UCX.
		for _, b := range readPage(t, tutorial).code("go") {
			if !strings.Contains(b.text, "NewProc") {
				module.save(b.after, b.text)
			}
		}
		assert.Contains(t, module.run("go test -v"), "--- PASS: TestSquares")

		testenv.Library(t, "ucx", "libucx-dev")
		ucx := module.withC(t, "UCX_TLS=sm,self", "UCX_NET_DEVICES=lo")
		ucx.dir = module.dir
		// Unlike go mod tidy, this leaves what only gorun needs out of go.sum.
		ucx.run(variables + "rm go.mod go.sum; go mod init example.com/demo; go get github.com/gorun-hpc/mpi")
		assert.Regexp(t, `(?s)worker on .* ucx +append`, ucx.run("gorun -n 2 --btl self,ucx --dpu local --stats . 2>&1"))
	})

	t.Run("gobench compare", func(t *testing.T) {
		testenv.Program(t, "mpicc", "libopenmpi-dev")
		testenv.Program(t, "mpirun", "openmpi-bin")
		assert.Regexp(t, `\| pingpong .*×`, s.withC(t, "CGO_ENABLED=0").run("gobench"+compare))
	})
}

func TestInstallFromAnArchive(t *testing.T) {
	t.Parallel()
	_, _, _, unpack := installSteps(t)
	release := blockWith(t, "docs/contributing.md", "./.ci/release")
	s := stranger(t)
	sums := s.run("cd repo; " + release)
	s.dir += "/repo/dist"
	assert.Contains(t, s.run(unpack), counted)
	s.run("tar -xzf gorun-*-arm64.tar.gz")
	unpacked := func(arch string) string { return filepath.Join(s.dir, "gorun-"+version+"-linux-"+arch) }

	t.Run("contents", func(t *testing.T) {
		for arch, runner := range map[string]string{"amd64": "", "arm64": testenv.Program(t, "qemu-aarch64-static", "qemu-user-static")} {
			for _, name := range []string{
				"LICENSE", "README.md", tutorial, "licenses/go/LICENSE", "licenses/golang.org/x/sys/LICENSE",
				"licenses/codeberg.org/go-fonts/liberation/LICENSE-SIL", "licenses/github.com/golang/freetype/licenses/ftl.txt",
			} {
				assert.FileExists(t, filepath.Join(unpacked(arch), name))
			}
			for _, name := range commands {
				path := filepath.Join(unpacked(arch), "bin", name)
				assertStatic(t, path)
				assert.Regexp(t, "^"+name+" "+version+" .* linux/"+arch, s.elsewhere(t, "COMMAND="+path).run(runner+` "$COMMAND" --version`))
			}
		}
	})

	t.Run("the same bytes from another clone", func(t *testing.T) {
		other := s.elsewhere(t, "TZ=Asia/Tokyo", "GOAMD64=v2")
		assert.Equal(t, sums, other.run(`umask 077; git clone -q "$REPO" .; echo 'package main; broken' >cmd/gorun/untracked.go
			GOAMD64=v1 go build -o release ./.ci/release; ./release`))
	})

	t.Run("a new module", func(t *testing.T) {
		module := s.elsewhere(t, "MPI="+unpacked("amd64"))
		module.save("main.go", readmeProgram(t))
		assertReadmeProgramRan(t, module.run(`go mod init example.com/demo; go mod edit -replace "github.com/gorun-hpc/mpi=$MPI"
			go mod tidy; "$MPI/bin/gorun" -n 2 .`))
	})

	t.Run("without Go", func(t *testing.T) {
		assert.Contains(t, s.elsewhere(t, "PATH="+unpacked("amd64")+"/bin").run("gorun -n 2 gobench -time 1ms pingpong"), "case=pingpong")
	})

	t.Run("gobench compare", func(t *testing.T) {
		outside := s.elsewhere(t)
		gobench := filepath.Join(unpacked("amd64"), "bin", "gobench")
		require.NoError(t, os.Symlink(gobench, filepath.Join(outside.dir, "link")))
		assert.Contains(t, outside.run("./link"+compare+" -peers none"), "| pingpong ")

		// This gobench is in no archive, and was not installed at a version.
		cmd := exec.Command(realjob.Path(t, "gobench"), strings.Fields(compare)...)
		cmd.Dir = outside.dir
		_, stderr := realjob.Run(t, cmd, 1)
		assert.Contains(t, stderr, "is not at hand: run this in a checkout")
	})
}

func assertStatic(t *testing.T, path string) {
	t.Helper()
	f, err := elf.Open(path)
	require.NoError(t, err)
	defer f.Close()
	assert.False(t, slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }), "%s needs a dynamic loader", path)
}

func TestTheReadmesMainJobInAFreshClone(t *testing.T) {
	t.Parallel()
	job, _, _ := strings.Cut(blockWith(t, "README.md", "./examples/wordcount"), "\n")
	assert.Regexp(t, `words=\d{7,} distinct=\d+`, stranger(t).elsewhere(t).run(`git clone -q "$REPO" .; `+job))
}
