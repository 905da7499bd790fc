package compare

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
)

const (
	// cgIterations ends the solve well before rounding errors decide the residual.
	cgIterations = 150
	// cgAgreement is the relative difference allowed between residuals, which are printed with four digits.
	cgAgreement = 2e-3
)

// cgRows have cubes that give each rank about 64³ cells.
func cgRows() []row {
	rows := []row{
		contest(cgGroup, "cg:80", shm, pairJob, elapsed),
		contest(cgGroup, "cg:80", tcp, pairJob, elapsed),
		contest(cgGroup, "cg:102", twoByTwo, twoByTwoJob, elapsed),
	}
	for i := range rows {
		rows[i].name = cgGroup
	}
	return rows
}

// runCG runs cg:SIZE, by the example or by its twin, and takes the time that the program prints.
func (s *session) runCG(ctx context.Context, e *entry) (cases.Result, *failure) {
	var iterations int
	var residual, seconds float64
	size := strings.TrimPrefix(e.spec, "cg:")
	args := []string{"-size", size, "-tolerance", "0", "-iterations", strconv.Itoa(cgIterations)}
	j := s.runWhole(ctx, e.way, args, func(line string) bool {
		_, err := fmt.Sscanf(line, "size="+size+" iterations=%d residual=%g seconds=%g", &iterations, &residual, &seconds)
		return err == nil
	})
	if j.failure == nil {
		j.failure = s.checkSolve(e.spec, iterations, residual)
	}
	return cases.Result{Ops: float64(iterations), Seconds: seconds}, j.failure
}

// checkSolve holds every solve of a problem to the residual of the first, whichever program ran that.
func (s *session) checkSolve(spec string, iterations int, residual float64) *failure {
	if iterations != cgIterations || !(residual < 1) {
		return &failure{detail: fmt.Sprintf("reached the residual %g in %d of %d iterations", residual, iterations, cgIterations)}
	}
	want, known := s.residuals[spec]
	if !known {
		s.residuals[spec] = residual
	} else if math.Abs(residual-want) > cgAgreement*want {
		return &failure{detail: fmt.Sprintf("reached the residual %g, and the first solve %g", residual, want)}
	}
	return nil
}
