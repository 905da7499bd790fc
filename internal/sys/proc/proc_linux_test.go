package proc

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProcessIsExitingOnceItsDescriptorsHaveClosed(t *testing.T) {
	cmd := exec.Command("sleep", "60")
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	assert.False(t, Exiting(cmd.Process.Pid))
	require.NoError(t, cmd.Process.Kill())
	_, err = out.Read(make([]byte, 1))
	require.Error(t, err)
	assert.True(t, Exiting(cmd.Process.Pid))
	assert.Error(t, cmd.Wait())
	assert.False(t, Exiting(0))
}
