//go:build ucx && cgo && linux

package ucx_test

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGoStaysGo(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		for _, probe := range []string{"nil", "hup", "gc"} {
			stdout, stderr := passes(t, "-n", "2", "--dpu", "off", built("probe"), probe)
			assert.Equal(t, "ok\n", stdout+stderr, probe)
		}
	})
}

func TestAnIgnoredHangUpStaysIgnored(t *testing.T) {
	stdout, _ := passes(t, "-n", "2", "--dpu", "off", "sh", "-c", `trap "" HUP; exec "$0" nohup`, built("probe"))
	assert.Equal(t, "ok\n", stdout)
}

func TestCPUProfile(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "profile")
		passes(t, "-n", "2", "--dpu", "off", built("probe"), "profile", path)
		f, err := os.Open(path)
		require.NoError(t, err)
		defer f.Close()
		unzipped, err := gzip.NewReader(f)
		require.NoError(t, err)
		profile, err := io.ReadAll(unzipped)
		require.NoError(t, err)
		assert.Contains(t, string(profile), "main.exchange", "a profile names only the functions that it sampled")
	})
}
