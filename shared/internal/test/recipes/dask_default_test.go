//go:build external

package recipes

import "testing"

func TestADefaultFargateClusterStartsAndCloses(t *testing.T) {
	t.Parallel()
	const script = "testdata/launchers/dask_default_cluster.py"
	l := startLocal(t)
	// Dask reads the tags of what is not its own too.
	l.run("aws", "ecs", "register-task-definition", "--family", "untagged", "--container-definitions", `[{"name": "app", "image": "app", "memory": 512}]`)
	l.prints("45 clusters=1 definitions=2 groups=1 roles=2", "python", script, "abandon")
	l.prints("45 clusters=0 definitions=0 groups=0 roles=0", "ecsq", "--local", "wrap", "--", "python", script)
}
