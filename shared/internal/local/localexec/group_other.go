//go:build !unix

package localexec

import (
	"os"
	"syscall"
)

// Without signals and process groups, a stop kills the main process at once
// and leaves its children.

func ownGroup() *syscall.SysProcAttr      { return nil }
func terminateGroup(leader *os.Process)   { killGroup(leader) }
func killGroup(leader *os.Process)        { _ = leader.Kill() }
func exitCode(state *os.ProcessState) int { return state.ExitCode() }
