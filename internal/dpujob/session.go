package dpujob

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/gorun-hpc/mpi/internal/stats"
)

// A session is two JSON values each way: the launcher sends a Spec and gets
// an opened; it sends true, to stop, and gets a stats.Report. Hanging up stops the worker too.

type opened struct {
	Card        []byte
	Err         string
	NoTransport bool
}

// maxSession bounds all that one side reads from the other.
const maxSession = 4 << 20

// Serve runs a worker for the launcher at the other end of conn, until that ends the job.
func Serve(conn io.ReadWriteCloser) error {
	defer conn.Close()
	in, out := json.NewDecoder(io.LimitReader(conn, maxSession)), json.NewEncoder(conn)
	var spec Spec
	if err := in.Decode(&spec); err != nil {
		return fmt.Errorf("read the job's description: %w", err)
	}
	w, err := Start(spec)
	if err != nil {
		// The launcher reports it.
		return out.Encode(opened{Err: err.Error(), NoTransport: errors.Is(err, ErrNoTransport)})
	}
	var stop bool
	if out.Encode(opened{Card: w.Card()}) != nil || in.Decode(&stop) != nil {
		return w.Close()
	}
	return errors.Join(out.Encode(w.Report()), w.Close())
}

// A Session is a launcher's hold on a worker.
type Session struct {
	conn io.ReadWriteCloser
	in   *json.Decoder
	card []byte
}

// Open has the worker at the other end of conn serve a job. On failure it closes conn.
func Open(conn io.ReadWriteCloser, spec Spec) (*Session, error) {
	s := &Session{conn: conn, in: json.NewDecoder(io.LimitReader(conn, maxSession))}
	var reply opened
	err := s.exchange(spec, &reply)
	switch {
	case err != nil:
	case reply.NoTransport:
		err = ErrNoTransport
	case reply.Err != "":
		err = errors.New(reply.Err)
	default:
		s.card = reply.Card
		return s, nil
	}
	conn.Close()
	return nil, err
}

func (s *Session) exchange(request, reply any) error {
	err := json.NewEncoder(s.conn).Encode(request)
	if err == nil {
		err = s.in.Decode(reply)
	}
	if err != nil {
		return fmt.Errorf("talk to the DPU worker: %w", err)
	}
	return nil
}

// Card returns the worker's card, for the ranks of its host.
func (s *Session) Card() []byte { return s.card }

// Close ends the job on the worker and returns its counters.
func (s *Session) Close() (stats.Report, error) {
	defer s.conn.Close()
	var report stats.Report
	err := s.exchange(true, &report)
	return report, err
}
