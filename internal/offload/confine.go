package offload

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
)

const (
	maxRanks     = 1 << 22
	maxHostRanks = 1 << 16
	maxHostName  = 300
)

// Confine returns the spec by which a service runs a job. The service's own settings apply, except that the job may
// narrow the transports, lower the cap on resident windows and ask for encryption. Traces and profiles go back over the
// session, so that a job cannot name a file for the service to write.
func Confine(job Spec, own settings.Values) (Spec, error) {
	if job.Ranks < 1 || job.Ranks > maxRanks || job.Index < 0 || job.Index >= job.Ranks || len(job.Host) > maxHostName {
		return Spec{}, fmt.Errorf("no job has %d ranks and a host %.64q with the number %d", job.Ranks, job.Host, job.Index)
	}
	if job.LocalSize < 1 || job.LocalSize > min(job.Ranks, maxHostRanks) {
		return Spec{}, fmt.Errorf("no job has %d of its %d ranks on one host", job.LocalSize, job.Ranks)
	}
	encrypt, err := job.Settings.Bool(settings.TLS)
	if err != nil {
		return Spec{}, err
	}
	if required, _ := own.Bool(settings.TLS); required && !encrypt {
		return Spec{}, fmt.Errorf("this service takes only jobs with %s=1", settings.TLS)
	}
	values := settings.Values{}
	maps.Copy(values, own)
	values[settings.TLS], values[settings.BTL] = job.Settings[settings.TLS], job.Settings[settings.BTL]
	most, _ := own.ResidentBytes(0) // the service has checked its own
	asked, err := job.Settings.ResidentBytes(math.MaxInt)
	if err != nil {
		return Spec{}, err
	}
	if asked < most {
		values[settings.DPUMemory] = job.Settings[settings.DPUMemory]
	}
	values = withTransports(values, func(f btl.Factory) bool { return allows(own[settings.BTL], f.Name) })
	return Spec{
		Secret: job.Secret, Ranks: job.Ranks, Index: job.Index, Host: job.Host, LocalSize: job.LocalSize,
		MultiHost: job.MultiHost, Remote: true, Settings: values, Inspect: job.Inspect,
	}, nil
}

func parseTransports(setting string) (names []string, exclude bool) {
	names, exclude = settings.Values{settings.BTL: setting}.Transports()
	return names, exclude || len(names) == 0
}

func allows(setting, name string) bool {
	names, exclude := parseTransports(setting)
	return slices.Contains(names, name) != exclude
}

// withTransports returns a copy of values that allows only the transports for which keep is true.
func withTransports(values settings.Values, keep func(btl.Factory) bool) settings.Values {
	narrowed := settings.Values{}
	maps.Copy(narrowed, values)
	narrowed[settings.BTL] = narrow(values[settings.BTL], keep)
	return narrowed
}

// narrow removes the transports that keep refuses from a value of the BTL setting. A list of exclusions stays one,
// because naming a transport is not the same as leaving the choice open.
func narrow(setting string, keep func(btl.Factory) bool) string {
	_, exclude := parseTransports(setting)
	var names []string
	for _, f := range btl.Factories() {
		if allowed := allows(setting, f.Name) && keep(f); allowed != exclude {
			names = append(names, f.Name)
		}
	}
	if exclude {
		return "^" + strings.Join(names, ",")
	}
	return strings.Join(append(names, "self"), ",") // an empty list would allow everything
}
