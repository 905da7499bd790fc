//go:build linux

package launch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/netns"
)

// A manifest has the fields of a Service, a Job and an MPIJob that decide how their pods run.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		ClusterIP                string `yaml:"clusterIP"`
		Selector                 map[string]string
		CompletionMode           string `yaml:"completionMode"`
		Completions, Parallelism int
		Template                 podTemplate
		Slots                    int    `yaml:"slotsPerWorker"`
		SSHPath                  string `yaml:"sshAuthMountPath"`
		Roles                    map[string]struct {
			Replicas int
			Template podTemplate
		} `yaml:"mpiReplicaSpecs"`
	}
}

type podTemplate struct {
	Spec struct {
		Subdomain  string
		Containers []struct {
			Command []string
			Env     []struct{ Name, Value string }
			Mounts  []struct {
				Name string
				Path string `yaml:"mountPath"`
			} `yaml:"volumeMounts"`
		}
		Volumes []struct {
			Name   string
			Secret struct {
				Mode int `yaml:"defaultMode"`
			}
		}
	}
}

// pageBlocks returns the code blocks of one language in the page on Kubernetes.
func pageBlocks(t *testing.T, language string) (blocks []string) {
	page, err := os.ReadFile("../../docs/kubernetes.md")
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func pageManifest(t *testing.T, kind string) manifest {
	for text := range strings.SplitSeq(strings.Join(pageBlocks(t, "yaml"), "---\n"), "---\n") {
		var m manifest
		require.NoError(t, yaml.Unmarshal([]byte(text), &m))
		if m.Kind == kind {
			return m
		}
	}
	require.FailNow(t, "the page has no "+kind)
	return manifest{}
}

// podSetup gives a host the files of a container, so that nothing that follows changes the machine's. Its arguments are
// gorun, the program, and the pod's line in its hosts file. No name server answers.
const podSetup = `set -e
mount -t tmpfs tmpfs /run
mkdir /run/etc /run/work
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work overlay /etc
mkdir -p /etc/ssh /run/bin
cp "$0" /run/bin/gorun
cp "$1" /run/bin/solver
mount --bind /run/bin /usr/local/bin
for dir in /root /etc/ssh; do mount -t tmpfs -o mode=755 tmpfs $dir; done
rm -f /etc/hosts /etc/resolv.conf
printf '127.0.0.1\tlocalhost\n%s\n' "$2" >/etc/hosts
echo nameserver 127.0.0.1 >/etc/resolv.conf`

// volumeSetup mounts the files of the directory $0 at $1, with the mode $2, as the kubelet does.
const volumeSetup = `set -e
mkdir -p "$1"
mount -t tmpfs tmpfs "$1"
cd "$1"
cp -rL "$0" ..2030_01_01
chmod 755 ..2030_01_01
ln -s ..2030_01_01 ..data
for file in ..data/*; do chmod "$2" "$file"; ln -s "$file" .; done
mount -o remount,ro,bind "$1"`

// A pod is a host with a container's files.
type pod struct {
	*netns.Host
	t *testing.T
	// record is its line in a hosts file.
	record string
}

func startPods(t *testing.T, subdomain string, names ...string) (pods []pod) {
	for _, h := range netns.Start(t, names...).Hosts {
		full := h.Name + "." + subdomain + ".default.svc"
		p := pod{h, t, fmt.Sprintf("%v\t%s.cluster.local\t%s\t%[2]s", h.Addr, full, h.Name)}
		p.sh(podSetup, gorun, ring, p.record)
		pods = append(pods, p)
	}
	return pods
}

func (p pod) sh(script string, args ...string) {
	p.t.Helper()
	require.NoError(p.t, p.Run("sh", append([]string{"-c", script}, args...)...))
}

// learn stands in for the cluster's name server, which knows only a pod's long names.
func (p pod) learn(other pod) {
	p.sh(`printf '%s\n' "$0" >>/etc/hosts`, strings.Replace(other.record, "\t"+other.Name+"\t", "\t", 1))
}

// run starts a template's container as process 1, with no variables but its own and the given ones.
func (p pod) run(template podTemplate, env ...string) *job {
	container := template.Spec.Containers[0]
	j := command(p.t, slices.Concat(p.Enter(), []string{"unshare", "--pid", "--kill-child", "--mount-proc"}, container.Command)...)
	j.Dir, j.Env = "/", append([]string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "TMPDIR=" + j.tmp}, env...)
	for _, v := range container.Env {
		j.with(v.Name + "=" + v.Value)
	}
	return j.start()
}

func ringOf(n int) (lines []string) {
	for rank := range n {
		lines = append(lines, fmt.Sprintf("%d got [%d]", rank, (rank+n-1)%n))
	}
	return lines
}

func TestThePagesIndexedJob(t *testing.T) {
	t.Parallel()
	service, m := pageManifest(t, "Service"), pageManifest(t, "Job")
	template := m.Spec.Template
	require.Equal(t, "Indexed", m.Spec.CompletionMode)
	require.Equal(t, m.Spec.Completions, m.Spec.Parallelism)
	require.Equal(t, []string{"None", service.Metadata.Name, m.Metadata.Name},
		[]string{service.Spec.ClusterIP, template.Spec.Subdomain, service.Spec.Selector["job-name"]}, "what gives the pods their names")
	var names []string
	for i := range m.Spec.Completions {
		names = append(names, fmt.Sprint(m.Metadata.Name, "-", i))
	}
	pods := startPods(t, template.Spec.Subdomain, names...)

	secret, volume, mount := t.TempDir(), template.Spec.Volumes[0], template.Spec.Containers[0].Mounts[0]
	require.Equal(t, volume.Name, mount.Name)
	write(t, filepath.Join(secret, "secret"), strings.Repeat("k", 44)+"\n")
	var jobs []*job
	for i, p := range pods {
		p.sh(volumeSetup, secret, mount.Path, fmt.Sprintf("%o", volume.Secret.Mode))
		jobs = append(jobs, p.run(template, fmt.Sprint("JOB_COMPLETION_INDEX=", i)))
	}
	// Pod 0 gets its name only once the others have asked for it in vain.
	asked := regexp.MustCompile(`(?m)^Udp: \d+ [1-9]`)
	for i, p := range pods[1:] {
		j := jobs[i+1]
		require.True(t, within(patience, func() bool {
			counters, _ := p.Command("cat", "/proc/net/snmp").Output()
			return asked.Match(counters)
		}), "%s", &j.stderr)
		p.learn(pods[0])
	}
	allEnd(jobs, 0, "")
	assert.Empty(t, jobs[0].prints(ringOf(2*len(pods))...).stderr.String())
}

func TestThePagesMPIJob(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ssh", "openssh-client")
	testenv.Program(t, "sshd", "openssh-server")
	m := pageManifest(t, "MPIJob")
	name, workers := m.Metadata.Name, m.Spec.Roles["Worker"]
	names, hostfile := []string{name + "-launcher"}, ""
	for i := range workers.Replicas {
		names = append(names, fmt.Sprint(name, "-worker-", i))
		hostfile += fmt.Sprintf("%s.%s.default.svc slots=%d\n", names[i+1], name, m.Spec.Slots)
	}
	pods := startPods(t, name, names...)

	dockerfile := pageBlocks(t, "dockerfile")[0]
	sshSetup := dockerfile[strings.LastIndex(dockerfile, "\nRUN ")+len("\nRUN "):]
	keys, config := t.TempDir(), t.TempDir()
	pods[0].sh(`cd "$0" && ssh-keygen -q -t ecdsa -N '' -f id_rsa && cp id_rsa.pub authorized_keys`, keys)
	for _, p := range pods {
		p.sh(`ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key`) // as the package's installation does
		p.sh(sshSetup)
		p.sh(volumeSetup, keys, m.Spec.SSHPath, "600")
	}
	for _, p := range pods[1:] {
		pods[0].learn(p)
		sshd := p.run(workers.Template, "K_MPI_JOB_ROLE=worker")
		t.Cleanup(func() { sshd.signal(syscall.SIGKILL).status() })
		sshd.sees(&sshd.stderr, "Server listening", 1)
	}
	write(t, filepath.Join(config, "hostfile"), hostfile)
	pods[0].sh(volumeSetup, config, "/etc/mpi", "444")
	pods[0].run(m.Spec.Roles["Launcher"].Template, "K_MPI_JOB_ROLE=launcher", "OMPI_MCA_orte_keep_fqdn_hostnames=true",
		"OMPI_MCA_orte_default_hostfile=/etc/mpi/hostfile", "OMPI_MCA_plm_rsh_args=-o ConnectionAttempts=10",
		fmt.Sprint("OMPI_MCA_orte_set_default_slots=", m.Spec.Slots),
	).ends(0).prints(ringOf(m.Spec.Slots * workers.Replicas)...)
}
