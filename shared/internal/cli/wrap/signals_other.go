//go:build !unix

package wrap

import "os"

var passedOn = []os.Signal{os.Interrupt}

// fromTerminal is always true here: a console sends Ctrl-C to all its processes.
func fromTerminal(os.Signal) bool { return true }
