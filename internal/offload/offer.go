package offload

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// MaxProgram is the size of the largest executable that a service takes.
const MaxProgram = 512 << 20

// ErrNoPrograms refuses a program with procedures.
var ErrNoPrograms = errors.New("the program has procedures and so must be its own worker, but this godpu was started without --allow-programs")

// offerProgram tells a service what is to be the job's worker, and returns the roster of that once it runs.
func (c *Channel) offerProgram(ctx context.Context, spec Spec, service ServiceInfo) (Roster, error) {
	// Replies are read all along, so that the loss of the service also ends the wait for the ranks, or a build.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	replies := make(chan Reply, 1)
	read := func() {
		r, err := c.readReply()
		if err != nil {
			cancel(err)
			c.conn.Close()
		}
		replies <- r
	}
	go read()
	offer, file, err := spec.offer(ctx, service)
	if err != nil {
		return Roster{}, cmp.Or(context.Cause(ctx), err)
	}
	defer file.Close()
	_ = c.Send(offer) // if this fails, so does the reading
	r := <-replies
	if r.Lacking {
		go read()
		_, err = io.CopyN(c.conn, io.NewSectionReader(file, 0, offer.Size), offer.Size)
		if _, unreadable := errors.AsType[*os.PathError](err); unreadable || errors.Is(err, io.EOF) {
			return Roster{}, fmt.Errorf("read the program again to send it: %w", err)
		}
		r = <-replies
	}
	return r.Roster, context.Cause(ctx)
}

// offer returns the zero Offer and no file if any worker will do.
func (s *Spec) offer(ctx context.Context, service ServiceInfo) (offer Offer, file *os.File, err error) {
	if s.Program == nil {
		return offer, nil, nil
	}
	program, err := s.Program(ctx)
	if err != nil || program == nil {
		return offer, nil, err
	}
	if !service.AllowPrograms {
		return offer, nil, ErrNoPrograms
	}
	if file, err = s.executable(ctx, program.Path, service.Platform); err != nil {
		return offer, nil, err
	}
	sum := sha256.New()
	if offer.Size, err = io.Copy(sum, file); err != nil {
		return offer, nil, errors.Join(err, file.Close())
	}
	offer.Sum = hex.EncodeToString(sum.Sum(nil))
	for _, arg := range program.Args {
		offer.Args = append(offer.Args, []byte(arg))
	}
	return offer, file, nil
}

// executable opens the program's executable for a platform. own is the one that the ranks run.
func (s *Spec) executable(ctx context.Context, own, platform string) (*os.File, error) {
	if path := s.Settings[settings.DPUProgram]; path != "" {
		file, err := openExecutable(path, platform)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", settings.DPUProgram, err)
		}
		return file, nil
	}
	file, err := openExecutable(own, platform)
	switch {
	case !errors.Is(err, errOtherPlatform):
		return file, err
	case s.Build == nil:
		goos, goarch, _ := strings.Cut(platform, "/")
		return nil, fmt.Errorf("%w: build it with CGO_ENABLED=0 GOOS=%s GOARCH=%s go build -o FILE, and set %s=FILE", err, goos, goarch, settings.DPUProgram)
	}
	path, err := s.Build(ctx, platform)
	if err != nil {
		return nil, err
	}
	return openExecutable(path, platform)
}

var errOtherPlatform = errors.New("the service cannot run it")

func openExecutable(path, platform string) (*os.File, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > MaxProgram:
		return nil, fmt.Errorf("%s has %d bytes, and godpu takes at most %d", path, info.Size(), MaxProgram)
	}
	switch builtFor := proc.PlatformOf(path); builtFor {
	case platform:
		return os.Open(path)
	case "":
		return nil, fmt.Errorf("%s is no readable executable for %s, so %w", path, platform, errOtherPlatform)
	default:
		return nil, fmt.Errorf("%s is built for %s and not %s, so %w", path, builtFor, platform, errOtherPlatform)
	}
}
