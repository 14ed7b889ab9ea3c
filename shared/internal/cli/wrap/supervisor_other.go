//go:build !linux

package wrap

// Run runs a command to its end. One that a signal ends has the exit code that a shell
// would give it.
func Run(command, env []string) (exitCode int, err error) {
	status, err := runToEnd(attached(command, env))
	return codeOf(status), err
}

// SuperviseIfAsked does nothing, since only Linux has a supervisor.
func SuperviseIfAsked() {}
