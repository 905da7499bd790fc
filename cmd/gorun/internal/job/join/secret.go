package join

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const minSecret, maxSecret = 32, 4 << 10

// secretRecipe says how to make a secret.
const secretRecipe = "make one with (umask 077; head -c 32 /dev/urandom | base64 >FILE), and give every node a copy"

// readSecret reads a secret's file. Of a text it keeps only the characters that survive copying and pasting.
func readSecret(path string) ([]byte, error) {
	if path == "" {
		return nil, errors.New("joining needs a secret, in --secret-file FILE: " + secretRecipe)
	}
	f, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("there is no secret file %s: %s", path, secretRecipe)
	} else if err != nil {
		return nil, fmt.Errorf("read the secret: %w", err)
	}
	defer f.Close()
	secret, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxSecret+1))
	if err != nil {
		return nil, fmt.Errorf("read the secret: %w", err)
	}
	tooLong := len(secret) > maxSecret
	if utf8.Valid(secret) {
		secret = bytes.Join(bytes.Fields(secret), nil)
	}
	switch {
	case tooLong || len(secret) < minSecret:
		return nil, fmt.Errorf("the secret in %s must have %d to %d bytes: %s", path, minSecret, maxSecret, secretRecipe)
	case exposed(f):
		return nil, fmt.Errorf("the secret file %s is open to all users, who could then run commands as you: chmod o= it", path)
	}
	return secret, nil
}

// exposed reports whether every user of the host can get at a file.
func exposed(f *os.File) bool {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Mode()&0o006 == 0 {
		return false
	}
	// A container's secrets are readable by all, in a mount that is its own. That mount is read-only, and Kubernetes
	// keeps the files in a directory whose name starts with two dots.
	const readOnly = 1 // on Linux and macOS
	var mount unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &mount) == nil && mount.Flags&readOnly != 0 {
		return false
	}
	path, _ := filepath.Abs(f.Name())
	if path, err = filepath.EvalSymlinks(path); err != nil || strings.HasPrefix(filepath.Base(filepath.Dir(path)), "..") {
		return err != nil
	}
	for path != "/" {
		path = filepath.Dir(path)
		if dir, err := os.Stat(path); err == nil && dir.Mode()&0o001 == 0 {
			return false
		}
	}
	return true
}
