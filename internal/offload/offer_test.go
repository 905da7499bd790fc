package offload

import (
	"context"
	"crypto/tls"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/settings"
)

func TestWhichExecutableAServiceGets(t *testing.T) {
	dir := t.TempDir()
	file := func(name string, machine byte, size int64) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, append([]byte("\x7fELF.............."), machine, 0), 0o600))
		require.NoError(t, os.Truncate(path, size))
		return path
	}
	const amd64, arm64 = 62, 183
	host, card, built, chosen := file("host", amd64, 20), file("card", arm64, 20), file("built", arm64, 20), file("chosen", arm64, 20)
	service := ServiceInfo{Platform: "linux/arm64", AllowPrograms: true}
	for _, c := range []struct{ own, built, setting, want, failure string }{
		{own: card, built: built, setting: chosen, want: chosen},
		{own: card, built: built, want: card},
		{own: host, built: built, want: built},
		{own: host, failure: "GOOS=linux GOARCH=arm64 go build -o FILE, and set GORUN_DPU_PROGRAM=FILE"},
		{own: host, built: host, failure: "built for linux/amd64 and not linux/arm64"},
		{own: card, setting: host, failure: "GORUN_DPU_PROGRAM: " + host + " is built for linux/amd64"},
		{own: card, setting: dir, failure: "not a regular file"},
		{own: card, setting: dir + "/missing", failure: "no such file"},
		{own: card, setting: file("empty", 0, 0), failure: "is no readable executable"},
		{own: file("huge", arm64, MaxProgram+1), built: built, failure: "godpu takes at most 536870912"},
	} {
		spec := Spec{
			Settings: settings.Values{settings.DPUProgram: c.setting},
			Program:  func(context.Context) (*Program, error) { return &Program{Path: c.own}, nil },
		}
		if c.built != "" {
			spec.Build = func(_ context.Context, platform string) (string, error) {
				assert.Equal(t, service.Platform, platform)
				return c.built, nil
			}
		}
		_, _, err := spec.offer(t.Context(), ServiceInfo{Platform: "a platform that must not be built for"})
		assert.ErrorIs(t, err, ErrNoPrograms)
		_, f, err := spec.offer(t.Context(), service)
		if c.failure != "" {
			assert.ErrorContains(t, err, c.failure)
		} else if assert.NoError(t, err) {
			assert.Equal(t, c.want, f.Name())
			f.Close()
		}
	}
}

func TestAServiceThatFreezesDuringAnUploadIsNoticed(t *testing.T) {
	config, err := tlsConfig([]byte(testSecret))
	require.NoError(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
	require.NoError(t, err)
	defer listener.Close()
	// A real service cannot be stopped at just that moment.
	go func() {
		conn, err := listener.Accept()
		if !assert.NoError(t, err) {
			return
		}
		defer conn.Close()
		c := NewChannel(conn)
		_, err = c.ReadRequest()
		assert.NoError(t, err)
		assert.NoError(t, c.Send(Reply{Service: ServiceInfo{Platform: runtime.GOOS + "/" + runtime.GOARCH, AllowPrograms: true}}))
		ctx, stopBeating := context.WithCancel(t.Context())
		go c.Beat(ctx, minHeartbeat, func() bool { return true })
		assert.NoError(t, c.Receive(new(Offer)))
		stopBeating()
		assert.NoError(t, c.Send(Reply{Lacking: true}))
		<-t.Context().Done()
	}()
	spec := testSpec()
	spec.Settings = settings.Values{settings.LinkTimeout: "1s"}
	spec.Program = func(context.Context) (*Program, error) {
		path, err := os.Executable() // which is larger than a connection's buffers
		return &Program{Path: path}, err
	}
	_, err = Dial(t.Context(), listener.Addr().String(), spec)
	assert.ErrorContains(t, err, "godpu has not answered for 1s")
}
