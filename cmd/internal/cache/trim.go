package cache

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Trim removes the entries that have gone unused, and those that were used longest ago until the rest hold at most limit
// bytes. It spares the entries that are in use. An empty one is no different, since another process may be about to fill it.
func (c Cache) Trim(limit int64, inUse func(sum string) bool) {
	entries := list(c.dir)
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, entry := range entries {
		if !entry.IsDir() || !IsSum(entry.Name()) {
			continue
		}
		dir, size := filepath.Join(c.dir, entry.Name()), int64(0)
		for _, file := range list(dir) {
			size += file.Size()
		}
		if limit -= size; (limit < 0 || time.Since(entry.ModTime()) > keep) && !inUse(entry.Name()) {
			_ = os.RemoveAll(dir) // the next Trim tries again
		}
	}
}

// list leaves out what cannot be read, which another process may just have removed.
func list(dir string) (infos []fs.FileInfo) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	return infos
}
