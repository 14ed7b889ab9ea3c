package service_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/service"
)

func TestLogsOfOneAttempt(t *testing.T) {
	const failing = `{"image": "a", "command": ["sh", "-c", "sleep 9; exit 1"], "retries": 11}`
	for name, c := range map[string]struct {
		body    string
		attempt int
		follow  bool
		want    string
	}{
		"an earlier one":       {failing, 3, false, "RUNNING 3, STOPPED 3"},
		"the latest":           {failing, 12, false, "RUNNING 12, STOPPED 12"},
		"one that is to come":  {failing, 2, true, "RUNNING 2, STOPPED 2"},
		"one that is gone":     {failing, 2, false, "goes back only to attempt 3; older streams stay in CloudWatch"},
		"one that never comes": {`{"image": "a"}`, 2, true, "has no attempt 2; its latest is 1"},
		"of each member":       {`{"image": "a", "command": ["false"], "count": 2, "retries": 1}`, 1, true, "#0 RUNNING 1, #0 STOPPED 1, #1 RUNNING 1, #1 STOPPED 1"},
		"of roles": {
			`{"image": "a", "command": ["sleep", "infinity"], "retries": 1, "startRetries": 0,
				"roles": [{"name": "head"}, {"name": "idle"}, {"name": "bad", "command": ["sh", "-c", "sleep 9; exit 1"]}]}`,
			1, false, "bad RUNNING 1, bad STOPPED 1, head RUNNING 1, head STOPPED 1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, o := setUp(t)
			chatter(r)
			receipts, began := r.Submit(c.body), o.Clock.Now()
			if !c.follow {
				r.Wait(receipts)
			}
			var lines []string
			_, err := o.Logs(t.Context(), receipts[0], service.LogOptions{
				Attempt: c.attempt, Follow: c.follow, Linger: 5 * time.Second,
				Line: func(line service.LogLine) { lines = append(lines, strings.TrimSpace(line.Source+" "+line.Text)) },
			})
			slices.Sort(lines)
			if got := strings.Join(lines, ", "); got != c.want && (err == nil || !strings.HasSuffix(err.Error(), c.want)) {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
			if took := o.Clock.Now().Sub(began); c.follow && took > time.Minute {
				t.Errorf("following took %s", took)
			}
		})
	}
}
