package upgrade_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// is matches a run's own status and reason, and not those of its ending.
func is(status, reason string) string {
	if reason == "" {
		return `"version":\d+,"status":"` + status + `"`
	}
	return is(status, "") + `,"reason":"` + reason + `"`
}

const live = `!"finishedAt"`

// states are what each release can leave behind that the one before could not. Some one
// text of rawTexts must match all of a state's patterns, and none of those that start with "!".
var states = map[string]map[string][]string{"521ce1e": statesOf521ce1e, "87aed0d": statesOf87aed0d}

var statesOf521ce1e = map[string][]string{
	"waiting for capacity": {is("WAITING", "NoCapacity")},
	"throttled":            {is("WAITING", "Throttled")},
	"in a wait queue":      {is("WAITING", "InLine")},
	"at its limit":         {is("WAITING", "Limit"), `"aside":"limit"`},
	"paused":               {is("WAITING", "Paused")},
	"waiting on Fargate":   {is("WAITING", "NoCapacity"), `"fargate":true`},
	"small and urgent":     {`"line":"full/`, `"size":{"cpu":256,`, `"priority":3`},
	"of middle size":       {`"line":"full/`, `"size":{"cpu":1024,`},
	"large and urgent":     {`"line":"full/`, `"size":{"cpu":4096,`, `"priority":9`},
	"large and patient":    {`"line":"full/`, `"size":{"cpu":4096,`, `"priority":-5`},

	"launching under a lease": {`"phase":"launching"`, `"holder":`, `LEASE LIVE`},
	"launching, abandoned":    {`"phase":"launching"`, `"holder":`, `!LEASE LIVE`},
	"unsure":                  {`"phase":"launching"`, `"unsureAt"`, `!"rebuffed"`},
	"rebuffed":                {`"phase":"launching"`, `"rebuffed":true`},
	"unplaced":                {is("WAITING", ""), `"phase":"unplaced"`},
	"starting":                {is("STARTING", ""), `"phase":"starting"`, `!"id":"stuck"`, `!"missingSince"`},
	"stuck":                   {is("STARTING", ""), `"id":"stuck"`, `"taskStatus":"PENDING"`},
	"running":                 {is("RUNNING", ""), `"phase":"running"`},
	"halting":                 {is("STOPPING", ""), `"halting":true`},
	"not yet told to stop":    {is("STOPPING", ""), `"phase":"running"`, `!"halting"`},
	"missing":                 {live, `"missingSince"`},
	"with a slot done":        {is("RUNNING", ""), `"phase":"done"`},
	"with a slot failed":      {is("RUNNING", ""), `"phase":"failed"`},

	"before a relaunch":      {is("WAITING", "Retry"), `"notBefore":\d+,"failures":1`},
	"before a retry":         {is("WAITING", "Retry"), `"notBefore"`, `"attempt":2`},
	"after a doubt":          {is("WAITING", "Retry"), `"notBefore":\d+,"doubts":1`},
	"after a late miss":      {is("WAITING", "NoCapacity"), `"notBefore":\d+,"lateMisses":1`},
	"ending in success":      {`"ending":{"status":"SUCCEEDED"`},
	"ending in failure":      {`"ending":{"status":"FAILED"`, `!"retries"`},
	"ending to be retried":   {`"ending":{"status":"FAILED"`, `"retries":1`, `!"lastAttempt"`},
	"ending by a cancel":     {`"ending":{"status":"CANCELLED"`},
	"on its last attempt":    {live, `"lastAttempt":true`},
	"fallback ahead":         {live, `"fallbackAfter"`, `!"option":1`},
	"waiting on a fallback":  {`"option":1,"line":`},
	"running on a fallback":  {`"phase":"running","launch":\d+,"option":1`},
	"about to be withdrawn":  {`"phase":"unplaced"`, `\],"launches":1,"option":1`, `!"halting"`},
	"being withdrawn":        {`"phase":"unplaced"`, `\],"launches":1,"option":1`, `"halting":true`},
	"holding a name":         {`"holds":\[[^]]*"name"`},
	"holding a limit's slot": {`"holds":\[[^]]*"limit"`},

	"succeeded":       {is("SUCCEEDED", "")},
	"cancelled":       {is("CANCELLED", "")},
	"InvalidRequest":  {is("FAILED", "InvalidRequest")},
	"LaunchRefused":   {is("FAILED", "LaunchRefused")},
	"NameInUse":       {is("FAILED", "NameInUse")},
	"WaitTimeout":     {is("FAILED", "WaitTimeout")},
	"StartFailed":     {is("FAILED", "StartFailed")},
	"LaunchTimeout":   {is("FAILED", "LaunchTimeout")},
	"Timeout":         {is("FAILED", "Timeout")},
	"ExitCode":        {is("FAILED", "ExitCode")},
	"OutOfMemory":     {is("FAILED", "OutOfMemory")},
	"Interrupted":     {is("FAILED", "Interrupted")},
	"Stopped":         {is("FAILED", "Stopped")},
	"Lost":            {is("FAILED", "Lost")},
	"unpublished":     {`"unpublished":true`},
	"awaited":         {live, `"taskTokens"`},
	"owing successes": {is("SUCCEEDED", ""), `"taskTokens":\["[^"]+","`},
	"owing a failure": {is("FAILED", "ExitCode"), `"taskTokens"`},
	"owing a refusal": {is("FAILED", "InvalidRequest"), `"taskTokens"`},
	"an early cancel": {`"cancelUntil"`, `!"status"`},

	"assembling":                {`"holds":\["assembly"\]`, `"shortSince"`},
	"waiting to assemble":       {`"aside":"assembly"`},
	"giving its tasks back":     {`"ending":{"status":"WAITING"`},
	"having given them back":    {is("WAITING", "NoCapacity"), `"giveBacks":1`},
	"running with only its min": {is("RUNNING", ""), `"multiRole":true`, `,{}`, `"line":`},
	"creating its cluster":      {`"createUntil"`, `!"ready"`},
	"in its own cluster":        {is("RUNNING", ""), `"ready":true`, `"address"`},
	"owing its cluster":         {is("SUCCEEDED", ""), `"createUntil"`, `!"deleted":true`},
	"having deleted it":         {`"deleted":true`},

	"an array not yet written":           {`"array":{"opened":\d+}`},
	"an array beyond one window":         {`"array":{"opened":500,"written":500`, `"count":510`},
	"an array about to be swept":         {is("STOPPING", ""), `"array":`, `!"swept":`},
	"an array swept by a cancel":         {is("STOPPING", ""), `"array":{[^}]*"swept":`},
	"an array with indexes":              {live, `"indexes":\[3,`},
	"an array that failed":               {is("FAILED", ""), `"array":{`, `!"reason"`},
	"a member that waits":                {is("WAITING", ""), `"member":`},
	"a member that runs":                 {is("RUNNING", ""), `"member":`},
	"a compressed plan":                  {is("WAITING", ""), `COMPRESSED`},
	"a plan from a bare family":          {is("WAITING", ""), `"taskDefinition":"job"`},
	"a plan from a revision":             {is("WAITING", ""), `"request":{[^}]*"taskDefinition":"job:1"`},
	"a plan with a definition":           {is("WAITING", ""), `"definition":{`},
	"a registered definition":            {`^item .*"definition#`, `"revision"`},
	"a leased definition":                {`^item .*"definition#`, `"leaseUntil"`, `!"revision"`},
	"a tally":                            {`^item .*"tally#`},
	"a pause":                            {`^item .*"spans"`},
	"a request":                          {`^Queue {"id":`},
	"a request in an envelope":           {`^Queue {"Type":"Notification"`},
	"an invalid request":                 {`^Queue .*"nope"`},
	"a cancel":                           {`^Queue {"cancel":"\w+"`},
	"a member's cancel":                  {`^Queue {"cancel":"\w+#`},
	"a run's wake among requests":        {`^Queue {"ecsq:wake":{"run":`},
	"a wait queue's wake among requests": {`^Queue {"ecsq:wake":{"line":`},
	"a run's wake":                       {`^WakeQueue {"ecsq:wake":{"run":`},
	"a wait queue's wake":                {`^WakeQueue {"ecsq:wake":{"line":"\w+/`, `!flowing`},
	"a flowing wait queue's wake":        {`^WakeQueue .*"flowing":true`},
	"a wake of a semaphore's wait queue": {`^WakeQueue {"ecsq:wake":{"line":"limit:`},
	"a wake for a released semaphore":    {`^WakeQueue {"ecsq:wake":{"scope":"limit:`},
	"a wake for room":                    {`^WakeQueue .*"room":`, `!fargate`},
	"a wake for room on Fargate":         {`^WakeQueue .*"scope":.*"fargate":true`},
}

func TestTheRecordingsHoldEveryState(t *testing.T) {
	for release := range states {
		t.Run(release, func(t *testing.T) { holdEveryState(t, release) })
	}
}

func holdEveryState(t *testing.T, release string) {
	files, err := filepath.Glob("testdata/" + release + "/*.json")
	must(t, err)
	var texts []string
	for _, file := range files {
		name := release + "/" + strings.TrimSuffix(filepath.Base(file), ".json")
		if name == resourcesOf(release) {
			continue
		}
		if _, tested := recordings[name]; !tested {
			t.Errorf("no test finishes %s", file)
		}
		texts = append(texts, rawTexts(t, read[recording](t, name))...)
	}
	for state, patterns := range states[release] {
		matching := slices.Clone(texts)
		for _, pattern := range patterns {
			pattern, negated := strings.CutPrefix(pattern, "!")
			expression := regexp.MustCompile(pattern)
			matching = slices.DeleteFunc(matching, func(text string) bool { return expression.MatchString(text) == negated })
		}
		if len(matching) == 0 {
			t.Errorf("no recording has %q: %s", state, patterns)
		}
	}
}

// rawTexts returns one text for each run, other item and message. A run's is its
// state and plan as stored, then in capitals what a pattern could not tell.
func rawTexts(t *testing.T, r recording) (texts []string) {
	for _, run := range r.runs(t) {
		state := run.state["state"].S
		text := fmt.Sprintf("%s %s", state, run.planJSON(t))
		if run.plan["body"].B != nil {
			text += " COMPRESSED"
		}
		for _, slot := range decode[struct{ Slots []struct{ LeaseUntil int64 } }](t, []byte(state)).Slots {
			if slot.LeaseUntil > r.At.UnixMilli() {
				text += " LEASE LIVE"
			}
		}
		texts = append(texts, text)
	}
	for _, i := range r.Items {
		if i["sk"].S != "run" && !strings.HasPrefix(i["sk"].S, "plan#") {
			texts = append(texts, "item "+strings.ReplaceAll(string(encode(t, i)), `\"`, `"`))
		}
	}
	for _, body := range r.Requests {
		texts = append(texts, "Queue "+body)
	}
	for _, body := range r.Wakes {
		texts = append(texts, "WakeQueue "+body)
	}
	return texts
}
