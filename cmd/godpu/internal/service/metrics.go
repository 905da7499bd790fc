package service

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// ServeMetrics answers /metrics and /healthz on a listener, until stop is called.
func (s *Service) ServeMetrics(listener net.Listener) (stop func()) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		s.Status().writeMetrics(w)
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if s.jobs.isDraining() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: mux, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn)}
	server.SetKeepAlivesEnabled(false)
	go func() {
		if err := server.Serve(strangers{listener, sock.NewLobby()}); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("metrics are no longer served", "error", err)
		}
	}()
	return func() { server.Close() }
}

// strangers is a listener whose callers never leave the lobby, which bounds their number, their time and their bytes.
type strangers struct {
	net.Listener
	lobby *sock.Lobby
}

func (l strangers) Accept() (net.Conn, error) {
	return l.lobby.Accept(l.Listener, func(conn net.Conn) (net.Conn, error) { return conn, nil })
}

// A sampler adds a sample to a metric. Its labels are names and values in turn.
type sampler func(value float64, labels ...string)

// family starts a metric in Prometheus's text format.
func family(w io.Writer, name, help string) sampler {
	name, kind := "godpu_"+name, "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
	return func(value float64, labels ...string) {
		var pairs []string
		for i := 0; i < len(labels); i += 2 {
			pairs = append(pairs, labels[i]+`="`+escapeLabel(labels[i+1])+`"`)
		}
		series := name
		if pairs != nil {
			series += "{" + strings.Join(pairs, ",") + "}"
		}
		fmt.Fprintln(w, series, strconv.FormatFloat(value, 'f', -1, 64))
	}
}

var escapeLabel = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (s Status) writeMetrics(w io.Writer) {
	family(w, "info", "The version and platform.")(1, "version", s.Version, "platform", s.Platform)
	family(w, "draining", "Whether new jobs are refused because godpu is shutting down.")(oneIf(s.Draining))
	family(w, "jobs", "The jobs being served.")(float64(len(s.Jobs)))
	family(w, "max_jobs", "The limit on the jobs being served.")(float64(s.MaxJobs))
	family(w, "job_memory_limit_bytes", "The limit on each job's memory.")(float64(s.Memory))
	ended := family(w, "ended_jobs_total", "The jobs that are over, by their outcome.")
	for _, how := range []outcome{finished, abandoned, failed, refused} {
		ended(float64(s.totals.jobs[how]), "outcome", string(how))
	}
	family(w, "ended_jobs_cpu_seconds_total", "The CPU time of the jobs that are over.")(s.totals.cpu.Seconds())

	for _, m := range jobMetrics {
		sample := family(w, m.name, m.help)
		for _, j := range s.Jobs {
			m.read(j, func(value float64, labels ...string) {
				// Prometheus keeps the label "job" for itself.
				sample(value, append([]string{"number", strconv.Itoa(j.Number), "name", j.Name}, labels...)...)
			})
		}
	}
}

var jobMetrics = []struct {
	name, help string
	read       func(j JobStatus, sample sampler)
}{
	{"job_state", "Where the job stands.", func(j JobStatus, sample sampler) { sample(1, "state", string(j.State)) }},
	{"job_ranks", "The job's size.", func(j JobStatus, sample sampler) { sample(float64(j.Ranks)) }},
	{"job_cpu_seconds_total", "The CPU time of the job's processes.", func(j JobStatus, sample sampler) { sample(j.CPUSeconds) }},
	{"job_memory_bytes", "The resident memory of the job's processes.", func(j JobStatus, sample sampler) { sample(float64(j.Memory)) }},
	{"job_long_procedures", "The procedures that have not returned.", func(j JobStatus, sample sampler) { sample(float64(len(j.Procedures))) }},
	{"job_busy_seconds_total", "The time for which each thread has had work.", func(j JobStatus, sample sampler) {
		for i, t := range j.Threads {
			sample(t.BusySeconds, "thread", strconv.Itoa(i))
		}
	}},
	{"job_operations_total", "The operations that the worker has executed.", func(j JobStatus, sample sampler) {
		for _, o := range j.Executed {
			sample(float64(o.Count), "op", o.Op, "transport", o.Transport, "how", o.How)
		}
	}},
	{"job_operation_bytes_total", "The bytes of those operations.", func(j JobStatus, sample sampler) {
		for _, o := range j.Executed {
			sample(float64(o.Bytes), "op", o.Op, "transport", o.Transport, "how", o.How)
		}
	}},
}
