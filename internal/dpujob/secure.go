package dpujob

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// A secret must be too long to guess, because anyone who connects can test guesses at leisure.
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

// tlsConfig returns the configuration of either side. Both derive the same key from the
// secret, and accept only a peer that proves it has that key; no authority is involved.
func tlsConfig(secret []byte) (*tls.Config, error) {
	seed, err := hkdf.Key(sha256.New, secret, nil, "godpu control channel", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	public := key.Public().(ed25519.PublicKey)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, key)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		MinVersion:   tls.VersionTLS13, SessionTicketsDisabled: true,
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errOtherSecret
			}
			return nil
		},
	}, nil
}
