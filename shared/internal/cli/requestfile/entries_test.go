package requestfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadingStopsSoonerForLargeRefusedRequests(t *testing.T) {
	name := filepath.Join(t.TempDir(), "large.jsonl")
	line := `{"image": "a", "notes": "` + strings.Repeat("x", maxRefusedBytes/5) + "\"}\n"
	if err := os.WriteFile(name, []byte(strings.Repeat(line, 10)), 0o600); err != nil {
		t.Fatal(err)
	}
	err := Each([]string{name}, func(Entry) {})
	if err == nil || strings.Count(err.Error(), "notes: unknown key") != 5 || !strings.Contains(err.Error(), "stopped here") {
		t.Errorf("got %v, want five problems and a stop", err)
	}
}
