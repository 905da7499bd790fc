package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"
)

func copyTracked(root, stage string) error {
	names, err := output(exec.Command("git", "-C", root, "ls-files", "-z"))
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(names, "\x00"), "\x00") {
		if err := copyFile(filepath.Join(root, name), filepath.Join(stage, name)); err != nil {
			return err
		}
	}
	return nil
}

// copyLicences adds the notices of Go and of the modules that are linked into the commands.
func copyLicences(stage string) error {
	const format = `{{if .Standard}}go {{.Root}}{{else if not .Module.Main}}{{.Module.Path}} {{.Module.Dir}}{{end}}`
	list, err := output(goCommand(stage, architectures[0], "list", "-deps", "-f", format, "./cmd/..."))
	if err != nil {
		return err
	}
	for line := range strings.SplitSeq(list, "\n") {
		name, dir, _ := strings.Cut(line, " ")
		if err := copyNotices(dir, filepath.Join(stage, "licenses", name)); err != nil {
			return err
		}
	}
	return nil
}

// copyNotices copies a module's licence files, of which it must have at least one.
func copyNotices(module, to string) error {
	// These fail only for a bad pattern.
	names, _ := fs.Glob(os.DirFS(module), "LICENSE*")
	more, _ := fs.Glob(os.DirFS(module), "licenses/*")
	if len(names) == 0 {
		return fmt.Errorf("%s has no LICENSE file", module)
	}
	for _, name := range append(names, more...) {
		if err := copyFile(filepath.Join(module, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	return os.WriteFile(to, data, mode(info))
}

// mode keeps only whether a file is executable, which does not depend on anybody's umask.
func mode(info fs.FileInfo) fs.FileMode {
	if info.Mode()&0o100 != 0 {
		return 0o755
	}
	return 0o644
}

// pack returns a tar.gz of files, below the directory top, with one date and no owners.
func pack(files fs.FS, top string, date time.Time) ([]byte, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		data, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{Name: path.Join(top, name), Mode: int64(mode(info)), Size: int64(len(data)), ModTime: date}); err != nil {
			return err
		}
		_, err = archive.Write(data)
		return err
	})
	err = errors.Join(err, archive.Close(), zipper.Close())
	return packed.Bytes(), err
}
