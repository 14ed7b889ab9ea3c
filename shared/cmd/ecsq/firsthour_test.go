package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"ecsq/shared/internal/cli/connect"
)

var (
	pageServer  = regexp.MustCompile(`(?m)^ecsq (local .*)$`)
	pageFile    = regexp.MustCompile("Save this as `([^`]+)`:\n\n```\\w+\n([^`]*)```")
	pageConsole = regexp.MustCompile("```console\n\\$ ([^`]*)\n```")
	exitComment = regexp.MustCompile(`# exits (\d+)$`)
	onlyReads   = regexp.MustCompile(`^ecsq --local (status|list|top|logs) `)
)

// TestTheFirstHour types the page's commands into a shell, in order. Each must
// exit as the page says, and print the lines below it, where "…" is any text.
func TestTheFirstHour(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the page needs sh")
	}
	content, err := os.ReadFile("../../../docs/first-hour.md")
	must(t, err)
	dir := t.TempDir()
	page := strings.ReplaceAll(string(content), "/tmp/", dir+"/")

	server := pageServer.FindStringSubmatch(page)
	blocks := pageConsole.FindAllStringSubmatch(page, -1)
	if server == nil || len(blocks) == 0 || len(blocks) != strings.Count(page, "```console") {
		t.Fatal("the page starts no stack, or has a console block that can't be read")
	}
	t.Setenv(connect.EndpointVariable, startStack(t, strings.Fields(server[1])))
	for _, file := range pageFile.FindAllStringSubmatch(page, -1) {
		must(t, os.WriteFile(filepath.Join(dir, file[1]), []byte(file[2]), 0o600))
	}
	for _, block := range blocks {
		for step := range strings.SplitSeq(block[1], "\n$ ") {
			command, shown, _ := strings.Cut(step, "\n")
			checkStep(t, dir, command, shown)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startStack runs "ecsq local" on a free port, and returns its endpoint.
func startStack(t *testing.T, args []string) string {
	t.Helper()
	server := exec.Command("ecsq", append(args, "--json", "--listen", "127.0.0.1:0")...)
	out, err := server.StdoutPipe()
	must(t, err)
	must(t, server.Start())
	t.Cleanup(func() {
		must(t, server.Process.Signal(syscall.SIGTERM))
		must(t, server.Wait())
	})
	var ready struct{ Endpoint string }
	must(t, json.NewDecoder(out).Decode(&ready))
	return ready.Endpoint
}

// checkStep repeats a command that only reads, since a test types faster than a person.
func checkStep(t *testing.T, dir, command, shown string) {
	t.Helper()
	wantCode := "0"
	if comment := exitComment.FindStringSubmatch(command); comment != nil {
		wantCode = comment[1]
	}
	wantOutput := outputPattern(shown)
	deadline := time.Now().Add(patience)
	for {
		output, code := runInShell(t, dir, command)
		if strconv.Itoa(code) == wantCode && wantOutput.MatchString(output) {
			return
		}
		if !onlyReads.MatchString(command) || time.Now().After(deadline) {
			t.Fatalf("%s\nexited %d and printed:\n%s\nThe page has exit code %s and:\n%s", command, code, output, wantCode, shown)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// outputPattern matches output with lines that begin as the shown ones do, in their order.
func outputPattern(shown string) *regexp.Regexp {
	gap := regexp.MustCompile(` ?… ?`)
	var lines []string
	for line := range strings.SplitSeq(shown, "\n") {
		lines = append(lines, "^"+gap.ReplaceAllString(regexp.QuoteMeta(line), ".*"))
	}
	return regexp.MustCompile("(?m)" + strings.Join(lines, "(?s:.*)"))
}

func runInShell(t *testing.T, dir, command string) (output string, code int) {
	t.Helper()
	shell := exec.Command("sh", "-c", command)
	shell.Dir = dir
	printed, err := shell.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		must(t, err)
	}
	return string(printed), shell.ProcessState.ExitCode()
}
