//go:build !unix

package main

import "time"

var processStart = time.Now()

// cpuTime is wall time here, which is close to it on an idle machine.
func cpuTime() time.Duration { return time.Since(processStart) }
