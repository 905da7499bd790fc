// Release makes the release archives and their checksums from the files that git tracks. Run it in a checkout:
//
//	go run ./.ci/release
//
// The same files, commit and Go version give the same bytes.
package main

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/internal/settings"
)

var architectures = []string{"amd64", "arm64"}

func main() {
	dir := flag.String("o", "dist", "`directory` for the archives")
	version := flag.String("version", "", "the release's `name` (default: what git describe says)")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := release(*dir, *version); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func release(dir, version string) error {
	root, err := output(exec.Command("git", "rev-parse", "--show-toplevel"))
	if err != nil {
		return err
	}
	if version == "" {
		if version, err = output(exec.Command("git", "describe", "--tags", "--always", "--dirty", "--abbrev=12")); err != nil {
			return err
		}
	}
	if !regexp.MustCompile(`^[\w.+-]+$`).MatchString(version) {
		return fmt.Errorf("version %q: want only letters, digits and ._+-", version)
	}
	date, err := commitDate()
	if err != nil {
		return err
	}
	// Building from a copy keeps untracked files out of the commands too.
	stage, err := os.MkdirTemp("", "release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	if err := copyTracked(root, stage); err != nil {
		return err
	}
	if err := copyLicences(stage); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, arch := range architectures {
		name := fmt.Sprintf("gorun-%s-linux-%s", version, arch)
		fmt.Fprintln(os.Stderr, "building", name)
		if err := build(stage, arch, version); err != nil {
			return err
		}
		archive, err := pack(os.DirFS(stage), name, date)
		if err != nil {
			return err
		}
		name += ".tar.gz"
		if err := os.WriteFile(filepath.Join(dir, name), archive, 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	fmt.Print(&sums)
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums.Bytes(), 0o644)
}

func commitDate() (time.Time, error) {
	text, err := output(exec.Command("git", "log", "-1", "--no-show-signature", "--format=%ct"))
	if err != nil {
		return time.Time{}, err
	}
	seconds, err := strconv.ParseInt(text, 10, 64)
	return time.Unix(seconds, 0), err
}

func build(stage, arch, version string) error {
	_, err := output(goCommand(stage, arch, "build", "-ldflags=-s -w -X "+settings.Module+"/internal/settings.release="+version, "-o", "bin/", "./cmd/..."))
	return err
}

// goCommand overrides the user's settings that would change the commands.
func goCommand(stage, arch string, args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir = stage
	cmd.Env = append(cmd.Environ(), "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0", "CGO_ENABLED=0",
		"GOFLAGS=-trimpath -buildvcs=false", "GOWORK=off", "GOEXPERIMENT=", "GOFIPS140=off")
	return cmd
}

// output runs a command. Its error includes what the command said.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", cmd.Args[0], cmd.Args[1], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}
