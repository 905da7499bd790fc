package join

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func getenv(pairs string) func(string) string {
	values := map[string]string{}
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

func TestSeats(t *testing.T) {
	const (
		master = "MASTER_ADDR=m MASTER_PORT=29500 "
		worker = master + "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4 "
		pet    = "PET_MASTER_ADDR=p PET_MASTER_PORT=23456 PET_NODE_RANK=2 "
	)
	for _, c := range []struct {
		flags     Flags
		env, want string
	}{
		{Flags{Nodes: "4", Node: "3", Coordinator: "a:7"}, "", "node 3/4 worker 0/1 slots 0 a:7"},
		{Flags{Nodes: "2", Node: "1", Coordinator: "[fd00::1]:7"}, worker, "node 1/2 worker 0/1 slots 0 [fd00::1]:7"},
		{Flags{Nodes: "2", Node: "0", Coordinator: "fd00::1"}, "", "node 0/2 worker 0/1 slots 0 [fd00::1]:29600"},
		{Flags{}, worker, "node 1/2 worker 1/4 slots 4 m:29500"},
		{Flags{}, worker + "GROUP_RANK=2 GROUP_WORLD_SIZE=3 TORCHELASTIC_USE_AGENT_STORE=True " + pet + "PET_NNODES=9", "node 2/3 worker 1/4 slots 4 m:29600"},
		{Flags{}, worker + "MASTER_PORT=65500 TORCHELASTIC_USE_AGENT_STORE=True", "node 1/2 worker 1/4 slots 4 m:65400"},
		{Flags{}, master + "RANK=2 WORLD_SIZE=3", "node 2/3 worker 0/1 slots 1 m:29500"},
		{Flags{}, master + "RANK=2 WORLD_SIZE=24 " + pet + "PET_NNODES=3 PET_NPROC_PER_NODE=8", "node 2/3 worker 0/1 slots 8 m:29500"},
		{Flags{}, pet + "PET_NNODES=3:3 PET_NPROC_PER_NODE=auto", "node 2/3 worker 0/1 slots 0 p:23456"},
		{Flags{}, master + "JOB_COMPLETION_INDEX=1 WORLD_SIZE=2", "node 1/2 worker 0/1 slots 1 m:29500"},
		{Flags{Nodes: "12"}, "JOB_COMPLETION_INDEX=11", "node 11/12 worker 0/1 slots 0 no-such-job-0:29600"},
		{Flags{Nodes: "2", Coordinator: "a"}, "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1", "node 1/2 worker 0/1 slots 0 a:29600"},
		{Flags{Nodes: "1"}, "", "node 0/1 worker 0/1 slots 0 "},

		{Flags{}, "JOB_COMPLETION_INDEX=11", "alone"},
		{Flags{}, "RANK=1 WORLD_SIZE=2", "alone"},
		{Flags{SecretFile: "s"}, master + "RANK=0 WORLD_SIZE=1", "alone"},
		{Flags{}, worker + "GORUN_SIZE=8", "alone"},

		{Flags{SecretFile: "s"}, "JOB_COMPLETION_INDEX=11", "--secret-file needs the number of nodes, in --nnodes"},
		{Flags{Nodes: "2", Coordinator: "a"}, "SLURM_PROCID=0", "--nnodes 2 needs this node's number, from 0, in --node-rank"},
		{Flags{Nodes: "2", Node: "1"}, "", "--nnodes 2 needs the address of node 0, in --coordinator HOST:PORT"},
		{Flags{Nodes: "2", Node: "2"}, "", "--node-rank 2: want a number from 0 to 1"},
		{Flags{Nodes: "0"}, "", "--nnodes 0: want a number from 1 to 1048576"},
		{Flags{Nodes: "2", Node: "1", Coordinator: "a:0"}, "", "--coordinator's port 0: want a number from 1 to 65535"},
		{Flags{Nodes: "2", Node: "1", Coordinator: ":7"}, "", "--coordinator :7: want HOST:PORT"},
		{Flags{Nodes: "2", Node: "1", Coordinator: "tcp://a:7"}, "", "--coordinator tcp://a:7: want HOST:PORT"},
		{Flags{}, master + "RANK=x WORLD_SIZE=3", "RANK=x: want a number from 0 to 2"},
		{Flags{}, pet + "PET_NNODES=1:4", "PET_NNODES=1:4: a job's size is fixed, so give one number in --nnodes"},
	} {
		got := "alone"
		switch s, err := FindSeat(c.flags, getenv(c.env), "no-such-job-11"); {
		case err != nil:
			got = err.Error()
		case s == nil:
		case s.incomplete != nil:
			got = s.incomplete.Error()
		default:
			got = fmt.Sprintf("node %d/%d worker %d/%d slots %d %s", s.Node, s.Nodes, s.Worker, s.Workers, s.Slots, s.Coordinator)
		}
		assert.Equal(t, c.want, got, "%+v %s", c.flags, c.env)
	}
}

func TestASecretSurvivesEditors(t *testing.T) {
	const secret = "0123456789abcdef0123456789abcdef"
	path := filepath.Join(t.TempDir(), "secret")
	read := func(text string) (string, error) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		got, err := readSecret(path)
		return string(got), err
	}
	binary := "\n\xfe" + secret[3:] + " "
	for text, want := range map[string]string{
		secret: secret, secret + "\n": secret, "\ufeff " + secret + "\r\n\r\n": secret, secret[:9] + "\r\n" + secret[9:]: secret,
		"\xff\xfe" + strings.Join(strings.Split(secret+"\r\n", ""), "\x00") + "\x00": secret,
		binary: binary,
	} {
		got, err := read(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"", secret[1:] + "\n", strings.Repeat(secret, 200)} {
		_, err := read(text)
		assert.ErrorContains(t, err, "must have 32 to 4096 bytes: make one with")
	}
}

func TestASecretIsPrivate(t *testing.T) {
	dir, err := os.MkdirTemp("/tmp", "")
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	// A Secret volume has key -> ..data/key, and ..data -> a directory for each version.
	require.NoError(t, os.Mkdir(dir+"/..2030_01_01", 0o755))
	for _, path := range []string{dir + "/plain", dir + "/..2030_01_01/key"} {
		require.NoError(t, os.WriteFile(path, ours.Secret, 0o600))
		require.NoError(t, os.Chmod(path, 0o644))
	}
	require.NoError(t, os.Symlink("..2030_01_01", dir+"/..data"))
	require.NoError(t, os.Symlink("..data/key", dir+"/key"))

	_, err = readSecret(dir + "/plain")
	require.NoError(t, err, "its directory keeps others out")
	require.NoError(t, os.Chmod(dir, 0o755))
	_, err = readSecret(dir + "/plain")
	require.ErrorContains(t, err, "is open to all users")
	_, err = readSecret(dir + "/key")
	require.NoError(t, err)
}
