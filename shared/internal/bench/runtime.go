package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

const invocationTimeout = time.Minute

// runtimeAPI is as much of Lambda's runtime API as one process needs.
type runtimeAPI struct {
	payloads chan []byte
	results  chan error
}

func (api runtimeAPI) handler() http.Handler {
	const prefix = "/2018-06-01/runtime/invocation/"
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+prefix+"next", func(w http.ResponseWriter, r *http.Request) {
		select {
		case payload := <-api.payloads:
			w.Header().Set("Lambda-Runtime-Aws-Request-Id", "bench")
			w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(time.Now().Add(invocationTimeout).UnixMilli(), 10))
			_, _ = w.Write(payload) // if the process has died, the invocation times out
		case <-r.Context().Done():
		}
	})
	mux.HandleFunc("POST "+prefix+"bench/{result}", func(w http.ResponseWriter, r *http.Request) {
		reply, err := io.ReadAll(r.Body)
		if r.PathValue("result") != "response" {
			err = fmt.Errorf("the invocation failed: %s", reply)
		}
		w.WriteHeader(http.StatusAccepted)
		api.results <- err
	})
	return mux
}

// peakResident has a function's binary handle payloads, one after another, and
// returns the most bytes that it ever had resident.
func peakResident(binary string, env map[string]string, payloads [][]byte) (int, error) {
	api := runtimeAPI{payloads: make(chan []byte, 1), results: make(chan error, 1)}
	server := httptest.NewServer(api.handler())
	defer server.Close()

	var log bytes.Buffer
	process := exec.Command(binary)
	process.Stdout = &log
	process.Stderr = os.Stderr
	process.Env = []string{
		"AWS_LAMBDA_RUNTIME_API=" + server.Listener.Addr().String(), "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy", "GOMAXPROCS=2", // Lambda shows two processors
	}
	for name, value := range env {
		process.Env = append(process.Env, name+"="+value)
	}
	if err := process.Start(); err != nil {
		return 0, err
	}
	peak := 0
	err := api.invoke(payloads)
	if err == nil {
		peak, err = highWaterMark(process.Process.Pid)
	}
	_ = process.Process.Kill() // it never ends by itself
	_ = process.Wait()
	// The functions get past most errors, but then they have not done the work.
	for line := range strings.Lines(log.String()) {
		if strings.Contains(line, `"level":"ERROR"`) {
			return 0, fmt.Errorf("it logged %s", line)
		}
	}
	return peak, err
}

func (api runtimeAPI) invoke(payloads [][]byte) error {
	for _, payload := range payloads {
		api.payloads <- payload
		select {
		case err := <-api.results:
			if err != nil {
				return err
			}
		case <-time.After(invocationTimeout):
			return errors.New("an invocation got no answer")
		}
	}
	return nil
}

func highWaterMark(pid int) (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, field, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	if _, err := fmt.Sscan(field, &kibibytes); err != nil {
		return 0, fmt.Errorf("reading VmHWM: %w", err)
	}
	return kibibytes << 10, nil
}
