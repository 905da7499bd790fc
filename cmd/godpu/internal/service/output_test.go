package service

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOutputIsBoundedButKeepsTheCauseOfACrash(t *testing.T) {
	var log strings.Builder
	o := output{log: slog.New(slog.NewTextHandler(&log, nil))}
	assert.Empty(t, o.finish())
	fmt.Fprint(&o, strings.Repeat("x", 1<<20), "\nfatal error: conc")
	fmt.Fprint(&o, "urrent map writes\r\n", strings.Repeat("a frame\n", 1000), "\x1b[2Jthe \xffend")
	want := " (its last output is shown indented)\n    fatal error: concurrent map writes\n    ..." +
		strings.Repeat("\n    a frame", tailLines-1) + "\n    \ufffd[2Jthe \ufffdend"
	assert.Equal(t, want, o.finish())
	assert.Equal(t, logLines+1, strings.Count(log.String(), "\n"))
	assert.Contains(t, log.String(), "="+strings.Repeat("x", maxLine)+"\n")
}
