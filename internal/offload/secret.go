package offload

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// A secret must be too long to guess, because anyone who has connected once can test guesses offline.
const (
	minSecret = 32
	maxSecret = 4 << 10
)

// readSecret returns the secret of godpu services from the file that the settings name.
func readSecret(values settings.Values) ([]byte, error) {
	path := values[settings.DPUSecretFile]
	if path == "" {
		dir, err := os.UserConfigDir()
		if err != nil {
			return nil, fmt.Errorf("find godpu's secret: set %s: %w", settings.DPUSecretFile, err)
		}
		path = filepath.Join(dir, "gorun", "dpu-secret")
	}
	secret, err := readSecretFile(path)
	if errors.Is(err, os.ErrNotExist) {
		err = fmt.Errorf("%w (name the file in %s; to make one: umask 077; head -c 32 /dev/urandom | base64 >FILE)", err, settings.DPUSecretFile)
	}
	if err != nil {
		return nil, fmt.Errorf("read godpu's secret: %w", err)
	}
	return secret, nil
}

func readSecretFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Mode()&0o007 != 0 {
		return nil, fmt.Errorf("%s is open to all users: chmod o= it", path)
	}
	text, err := io.ReadAll(io.LimitReader(f, maxSecret+1))
	secret := bytes.TrimSpace(text)
	if err == nil && (len(secret) < minSecret || len(text) > maxSecret) {
		err = fmt.Errorf("%s must hold %d to %d bytes", path, minSecret, maxSecret)
	}
	return secret, err
}

var errOtherSecret = errors.New("the other side has another secret")

// ServiceTLS returns the configuration with which a service admits those who know its secret.
func ServiceTLS(own settings.Values) (*tls.Config, error) {
	secret, err := readSecret(own)
	if err != nil {
		return nil, err
	}
	return tlsConfig(secret)
}

// tlsConfig returns the configuration of either side. Both derive the same key from the
// secret, and accept only a peer that proves it has that key; no authority is involved.
func tlsConfig(secret []byte) (*tls.Config, error) {
	return sock.PinnedTLS(secret, "godpu control channel", errOtherSecret)
}
