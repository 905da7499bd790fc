package offload

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
)

const testSecret = "a secret for tests, of at least 32 bytes"

func secretFile(t *testing.T, secret string) settings.Values {
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, []byte(secret+"\n"), 0o600))
	return settings.Values{settings.DPUSecretFile: path}
}

func testSpec() Spec {
	return Spec{Secret: [32]byte([]byte("the job's secret has 32 bytes..!")), Ranks: 2, LocalSize: 2, ServiceSecret: []byte(testSecret)}
}

func TestDialGivesUpWithItsContext(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = Dial(ctx, silent.Addr().String(), testSpec())
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAddresses(t *testing.T) {
	assert.Equal(t, "proc3-dpu:7000", AddressFor("%h-dpu:7000", "proc3"))
	for address, want := range map[string]bool{
		"": false, "auto": false, "off": false, "local": false, "127.0.0.2:1": false, "[::1]:1": false, "localhost:1": false, "%h-dpu:1": true, "10.0.0.1:1": true,
	} {
		assert.Equal(t, want, OffHost(address), address)
	}
	for _, address := range []string{"lcoal", ":7000", "dpu:"} {
		_, err := SecretFor(address, nil)
		assert.ErrorContains(t, err, "want auto, local, off or the HOST:PORT")
	}
}

func TestBadSecretFiles(t *testing.T) {
	_, err := readSecret(secretFile(t, "short"))
	assert.ErrorContains(t, err, "must hold 32 to 4096 bytes")
	values := secretFile(t, testSecret)
	require.NoError(t, os.Chmod(values[settings.DPUSecretFile], 0o644))
	_, err = readSecret(values)
	assert.ErrorContains(t, err, "open to all users")
	_, err = readSecret(settings.Values{settings.DPUSecretFile: filepath.Join(t.TempDir(), "missing")})
	assert.ErrorContains(t, err, "to make one")
}

func TestAWorkerSpawnsNoWorker(t *testing.T) {
	t.Setenv(settings.Worker, "program")
	_, err := Spawn(t.Context(), testSpec())
	assert.ErrorContains(t, err, "was itself started as a DPU worker")
}
