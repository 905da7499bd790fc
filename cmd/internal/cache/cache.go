// Package cache stores executables by content: those that gorun builds, and those that an agent or godpu receives. An
// entry is a directory named by the content's checksum. The file in it keeps its own name, so that ps shows that name.
package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// keep is how long an entry outlives its last use.
const keep = 3 * 24 * time.Hour

// A Cache is a directory that only this user can write to, and in which programs can run.
type Cache struct {
	dir string
	// trimmed says that only Trim removes entries.
	trimmed bool
}

// Open returns the cache in dir, or if dir is empty in the first usable default place.
// The script in package dial makes the same choice.
func Open(dir string) (Cache, error) {
	places := []string{dir}
	if dir == "" {
		places = []string{filepath.Join(os.TempDir(), fmt.Sprintf("gorun-%d", os.Geteuid()))}
		if base := os.Getenv("XDG_CACHE_HOME"); base != "" {
			places = append([]string{filepath.Join(base, "gorun")}, places...)
		} else if home := os.Getenv("HOME"); home != "" {
			places = append([]string{filepath.Join(home, ".cache", "gorun")}, places...)
		}
	}
	var errs []error
	for _, place := range places {
		place, err := filepath.Abs(place)
		if err == nil {
			err = claim(place)
		}
		if err == nil {
			err = checkRuns(place)
		}
		if err == nil {
			return Cache{dir: place}, nil
		}
		errs = append(errs, err)
	}
	return Cache{}, fmt.Errorf("no directory for gorun's cache (set %s): %w", settings.Cache, errors.Join(errs...))
}

func claim(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to another user", dir)
	}
	const writable = 2
	if err := syscall.Access(dir, writable); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	return nil
}

// checkRuns fails for a directory on a file system that is mounted noexec.
func checkRuns(dir string) error {
	const executable = 1
	probe := filepath.Join(dir, ".runs")
	if syscall.Access(probe, executable) == nil {
		return nil
	}
	if err := errors.Join(os.WriteFile(probe, nil, 0o700), os.Chmod(probe, 0o700)); err != nil {
		return err
	}
	if err := syscall.Access(probe, executable); err != nil {
		return fmt.Errorf("programs cannot run in %s: %w", dir, err)
	}
	return nil
}

// Within returns a cache of its own in a subdirectory, from which only Trim removes entries.
func (c Cache) Within(name string) (Cache, error) {
	dir := filepath.Join(c.dir, name)
	return Cache{dir: dir, trimmed: true}, claim(dir)
}

// IsSum reports whether a text has the form of a sum.
var IsSum = regexp.MustCompile(`^[0-9a-f]{64}$`).MatchString

// Sum identifies what r holds.
func Sum(r io.Reader) (string, error) {
	h := sha256.New()
	if _, err := io.Copy(h, r); err != nil {
		return "", err
	}
	return hex.EncodeToString(h.Sum(nil)), nil
}

// SumFile identifies a file's content.
func SumFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return Sum(f)
}

// Entry returns the directory for a sum, which it creates or marks as used.
func (c Cache) Entry(sum string) (string, error) {
	dir := filepath.Join(c.dir, sum)
	now := time.Now()
	if err := os.Chtimes(dir, now, now); err == nil {
		return dir, nil
	}
	if !c.trimmed {
		c.prune()
	}
	return dir, os.MkdirAll(dir, 0o700)
}

// Get returns the path of an executable. If the cache lacks it, fetch writes it.
func (c Cache) Get(sum, name string, fetch func(io.Writer) error) (string, error) {
	dir, err := c.Entry(sum)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	tmp, err := os.CreateTemp(dir, ".part-")
	if err != nil {
		return "", err
	}
	defer os.Remove(tmp.Name())
	if err := errors.Join(fetch(tmp), tmp.Chmod(0o700), tmp.Close()); err != nil {
		return "", err
	}
	if got, err := SumFile(tmp.Name()); err != nil || got != sum {
		return "", errors.Join(fmt.Errorf("%s changed while it was being copied", name), err)
	}
	// Hosts that share a home directory may all store the file at once. A link keeps the first copy, whereas over NFS
	// a rename would remove the file that another host is already running.
	if err := os.Link(tmp.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return path, os.Rename(tmp.Name(), path)
	}
	return path, nil
}

// prune removes entries that have gone unused, and nothing else that the directory holds.
func (c Cache) prune() {
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entry.IsDir() && IsSum(entry.Name()) && time.Since(info.ModTime()) > keep {
			_ = os.RemoveAll(filepath.Join(c.dir, entry.Name()))
		}
	}
}
