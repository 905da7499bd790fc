// Package settings says how a process is configured: its GORUN_* variables, and the version and source of the module.
// Every layer may use it, and it imports none of them.
package settings
