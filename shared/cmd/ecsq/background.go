package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
)

// detachedVariable marks the process that `proxy --background` leaves running.
const detachedVariable = "ECSQ_PROXY_DETACHED"

func isDetached() bool { return os.Getenv(detachedVariable) != "" }

// startDetached runs this command again in a process of its own, and relays what that
// prints. It returns once the process serves, which it shows by closing its output.
func startDetached(ctx context.Context) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	server := exec.Command(program)
	server.Args = os.Args
	server.Env = append(os.Environ(), detachedVariable+"=1")
	server.Stderr = os.Stderr
	server.SysProcAttr = ownSession()
	out, err := server.StdoutPipe()
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = server.Process.Kill() }) // it may have ended
	defer stop()
	printed, err := io.Copy(os.Stdout, out)
	if err == nil && printed > 0 {
		return ctx.Err()
	}
	if err != nil { // nobody could use the proxy, or find it to stop it
		_ = server.Process.Kill()
	}
	ended := server.Wait()
	if code := server.ProcessState.ExitCode(); code > 0 && err == nil {
		return exitCode(code)
	}
	return errors.Join(ctx.Err(), err, ended)
}

// releaseOutput lets whoever reads this process's output see its end. Standard error
// stays if it is a terminal or a file, for which nobody waits.
func releaseOutput() error {
	info, err := os.Stderr.Stat()
	if err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 {
		if err := release(os.Stderr); err != nil {
			return err
		}
	}
	return release(os.Stdout)
}
