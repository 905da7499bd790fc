package sock

import "fmt"

// A PortsTakenError says that no port from First to Last is free. Setting is what has chosen that range.
type PortsTakenError struct {
	Setting     string
	First, Last int
}

func (e *PortsTakenError) Error() string {
	return fmt.Sprintf("every port in %s=%d-%d is in use", e.Setting, e.First, e.Last)
}
