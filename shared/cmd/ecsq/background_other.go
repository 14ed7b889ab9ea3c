//go:build !unix

package main

import (
	"os"
	"syscall"
)

func ownSession() *syscall.SysProcAttr { return nil }

func release(stream *os.File) error { return stream.Close() }
