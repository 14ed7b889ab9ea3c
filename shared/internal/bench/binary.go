package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	// deployFlags is the GOFLAGS of the documented deploy command. Without
	// lambda.norpc, net/rpc's reflection keeps every method of the SDK clients.
	deployFlags = "-ldflags=-s -trimpath -tags=lambda.norpc"
	megabyte    = 1e6
)

func packageOf(function string) string { return "ecsq/functions/" + strings.ToLower(function) }

func (b *bench) binaries() error {
	dir, err := os.MkdirTemp("", "ecsq-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	native := map[string]string{}
	for _, function := range functions {
		native[function] = filepath.Join(dir, function)
		if err := b.measureSize(function, filepath.Join(dir, "bootstrap")); err != nil {
			return err
		}
		if _, err := goTool([]string{"GOFLAGS=" + deployFlags}, "build", "-o", native[function], packageOf(function)); err != nil {
			return err
		}
	}
	if runtime.GOOS != "linux" {
		b.note("resident memory", "not measured: it is read from Linux's /proc")
		return nil
	}
	return b.residentMemory(native)
}

// measureSize builds a function as "sam build" does, and reports its size.
func (b *bench) measureSize(function, path string) error {
	size := func(flags string) (float64, error) {
		if _, err := goTool([]string{"GOOS=linux", "GOARCH=arm64", "GOFLAGS=" + flags}, "build", "-o", path, packageOf(function)); err != nil {
			return 0, err
		}
		info, err := os.Stat(path)
		if err != nil {
			return 0, err
		}
		return float64(info.Size()) / megabyte, nil
	}
	stripped, err := size(deployFlags)
	if err != nil {
		return err
	}
	b.atMost(function+" for arm64, with the deploy flags", "%.1f MB", stripped, 15)
	plain, err := size("")
	if err != nil {
		return err
	}
	b.note("  without GOFLAGS", "%.1f MB", plain)
	linked, err := goTool(nil, "list", "-deps", packageOf(function))
	if err != nil {
		return err
	}
	b.atMost("  packages of the embedded AWS linked in", "%.0f", float64(strings.Count(linked, "/localaws")), 0)
	return nil
}

func goTool(env []string, args ...string) (string, error) {
	command := exec.Command("go", args...)
	command.Env = append(os.Environ(), env...)
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", strings.Join(args, " "), err)
	}
	return string(out), nil
}
