package compare

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSolvesMustAgree(t *testing.T) {
	s := &session{residuals: map[string]float64{}}
	assert.NotNil(t, s.checkSolve("cg:80", cgIterations, math.NaN()))
	assert.Nil(t, s.checkSolve("cg:80", cgIterations, 1.000e-4))
	assert.Nil(t, s.checkSolve("cg:80", cgIterations, 1.001e-4), "the last digit may differ")
	assert.NotNil(t, s.checkSolve("cg:80", cgIterations, 1.010e-4))
	assert.NotNil(t, s.checkSolve("cg:80", cgIterations-1, 1.000e-4))
	assert.Nil(t, s.checkSolve("cg:102", cgIterations, 3e-3), "another problem has its own residual")
}
