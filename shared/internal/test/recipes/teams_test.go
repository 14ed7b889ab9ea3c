//go:build external

package recipes

import (
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

func TestAClusterThatTeamsShare(t *testing.T) {
	t.Parallel()
	l := startLocal(t, "--cluster", "gpu=2", "--instance-gpus", "8", "--instance-cpu", "32768", "--instance-memory", "131072")
	l.run("aws", "ecs", "register-task-definition", "--family", "train", "--container-definitions", `[{"name": "app", "image": "train",
		"cpu": 2048, "memory": 8192, "command": ["sleep", "600"], "resourceRequirements": [{"type": "GPU", "value": "1"}]}]`)
	shows := func(pattern string) {
		t.Helper()
		want, deadline := regexp.MustCompile(pattern), time.Now().Add(time.Minute)
		for got := ""; !want.MatchString(got); got = l.run("ecsq", "top") {
			if time.Now().After(deadline) {
				t.Fatalf("top does not match %s:\n%s", pattern, got)
			}
			time.Sleep(200 * time.Millisecond)
		}
	}
	l.run("sh", filepath.Join(recipes, "teams.sh"))

	// The pause has all three wait before any gets room, as on a busy cluster.
	l.run("ecsq", "pause")
	l.run("ecsq", "submit", filepath.Join(recipes, "teams.yaml"))
	shows(`0 running, 270 waiting`)
	l.run("ecsq", "resume")
	shows(`research ×3 +9 .*Full\n +product ×2 +6 .*Full\n +students +1 .*Limit\n`)

	// An idle team's room goes to the others, though not past a cap.
	l.run("ecsq", "cancel", "--share", "research")
	shows(`product ×2 +15 .*Full\n +students +1 .*Limit\n`)
	l.prints("research", "ecsq", "usage", "--since", "7d")
}
