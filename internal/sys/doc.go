// Package sys holds no code. The packages below it wrap the machine and the operating system, and know nothing of MPI.
package sys
