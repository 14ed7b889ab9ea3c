package upgrade_test

import (
	"fmt"
	"maps"
)

// outcomes has, by id, a run's status, its reason, and how many tasks it has had
// before and after the update. The status of an id without a run is "none".
type outcomes map[string]string

// expectation is what must become of a recording.
type expectation struct {
	// held are the runs that are still held back a minute after the update.
	held outcomes
	// final has every run's end, and byMessage what the messages in flight change of that.
	final, byMessage outcomes
	// deadLetters is how many of the messages in flight are no valid request.
	deadLetters int
	// order lists runs that must start one after the other.
	order []string
}

const (
	ranOnce = "SUCCEEDED, 1"
	// An array's tasks are its members'.
	arraySucceeded = "SUCCEEDED, 0"
)

// withMembers adds the members of an array, which each run once.
func (o outcomes) withMembers(id string, count int) outcomes {
	for index := range count {
		o[fmt.Sprintf("%s#%d", id, index)] = ranOnce
	}
	return o
}

func (e expectation) outcomes(withMessages bool) outcomes {
	all := maps.Clone(e.final)
	if withMessages {
		maps.Copy(all, e.byMessage)
	}
	return all
}

// recordings are the files in testdata, less ".json".
var recordings = merged(of521ce1e, of87aed0d)

func merged(releases ...map[string]expectation) map[string]expectation {
	all := map[string]expectation{}
	for _, release := range releases {
		maps.Copy(all, release)
	}
	return all
}

var of521ce1e = map[string]expectation{
	"format1": {
		held: outcomes{"paused": "WAITING Paused, 0", "limited": "WAITING Limit, 0"},
		final: outcomes{
			"succeeded": "SUCCEEDED, 0", "failed": "FAILED ExitCode, 0", "unpublished": "SUCCEEDED, 0",
			"invalid": "FAILED InvalidRequest, 0", "overtaken": "none, 0",
			"waiting": ranOnce, "paused": ranOnce, "limited": ranOnce, "launching": ranOnce, "unsure": ranOnce, "running": ranOnce,
			"retrying": "FAILED ExitCode, 1", "stopping": "CANCELLED, 1", "cluster": "SUCCEEDED, 3",
			"array": arraySucceeded, "array#0": "SUCCEEDED, 0", "array#1": "SUCCEEDED, 0",
			"array#2": ranOnce, "array#3": ranOnce, "array#4": ranOnce, "array#5": ranOnce,
		},
	},
	"521ce1e/ended": {final: outcomes{
		"succeeded": ranOnce, "cancelled": "CANCELLED, 1", "exit-code": "FAILED ExitCode, 1", "out-of-memory": "FAILED OutOfMemory, 1",
		"interrupted": "FAILED Interrupted, 1", "stopped": "FAILED Stopped, 1", "timeout": "FAILED Timeout, 1", "lost": "FAILED Lost, 0",
		"launch-timeout": "FAILED LaunchTimeout, 1", "start-failed": "FAILED StartFailed, 1", "wait-timeout": "FAILED WaitTimeout, 0",
		"launch-refused": "FAILED LaunchRefused, 0", "no-definition": "FAILED LaunchRefused, 0",
		"invalid": "FAILED InvalidRequest, 0", "name-in-use": "FAILED NameInUse, 0",
		"array": "FAILED, 0", "array#0": ranOnce, "array#1": "FAILED ExitCode, 1",
	}},
	"521ce1e/owed": {final: outcomes{
		"success": ranOnce, "failure": "FAILED ExitCode, 1", "refusal": "FAILED InvalidRequest, 0", "awaited": ranOnce,
	}},
	"521ce1e/waiting": {
		held: outcomes{"paused": "WAITING Paused, 0", "limited": "WAITING Limit, 0"},
		final: outcomes{
			"large-high": ranOnce, "large": ranOnce, "large-low": ranOnce, "small": ranOnce, "too-large": "FAILED WaitTimeout, 0",
			"family": ranOnce, "revision": ranOnce, "compressed": ranOnce, "inline": ranOnce, "holder": ranOnce, "limited": ranOnce,
			"paused": ranOnce, "throttled": ranOnce, "unplaced": ranOnce, "on-fargate": ranOnce, "for-fargate": ranOnce,
		},
		order: []string{"large-high", "large", "large-low"},
	},
	"521ce1e/messages": {
		final: outcomes{
			"running": ranOnce, "holder": ranOnce, "beside": ranOnce, "on-fargate": ranOnce, "limited": ranOnce, "behind": ranOnce,
			"for-fargate": ranOnce, "abandoned": ranOnce, "overtaken": "none, 0", "array": arraySucceeded,
		}.withMembers("array", 2),
		byMessage: outcomes{
			"new": ranOnce, "enveloped": ranOnce, "invalid": "FAILED InvalidRequest, 0", "overtaken": "CANCELLED, 0",
			"running": "CANCELLED, 1", "array": "CANCELLED, 0", "array#1": "CANCELLED, 0",
		},
		deadLetters: 1,
	},

	"521ce1e/launching": {final: outcomes{"sent": ranOnce, "unsent": ranOnce}},
	"521ce1e/unsure": {final: outcomes{
		"unsure-made": ranOnce, "unsure-unmade": ranOnce, "rebuffed-made": ranOnce, "rebuffed-unmade": ranOnce,
	}},
	"521ce1e/definition-leased": {final: outcomes{"follower": ranOnce}, byMessage: outcomes{"registrar": ranOnce}},
	"521ce1e/flowing":           {final: outcomes{"paced": arraySucceeded}.withMembers("paced", 20)},
	"521ce1e/backoff": {final: outcomes{
		"retry": "FAILED ExitCode, 2", "relaunch": "SUCCEEDED, 2", "late-miss": "SUCCEEDED, 2", "doubt": ranOnce,
	}},
	"521ce1e/started": {final: outcomes{
		"starting": ranOnce, "running": ranOnce, "missing": ranOnce, "forgotten": "FAILED Lost, 0",
		"stuck": "FAILED LaunchTimeout, 1", "overdue": "FAILED Timeout, 1",
	}},
	"521ce1e/stopping": {final: outcomes{
		"cancelled": "CANCELLED, 1", "unstopped": "CANCELLED, 1", "timeout": "FAILED Timeout, 1", "to-retry": "FAILED Timeout, 2",
		"last-attempt": "FAILED Timeout, 1", "leader-done": "SUCCEEDED, 3",
	}},
	"521ce1e/fallback": {final: outcomes{
		"waiting": ranOnce, "running": ranOnce, "ahead": "SUCCEEDED, 2", "to-withdraw": "SUCCEEDED, 2", "withdrawing": "SUCCEEDED, 2",
	}},

	"521ce1e/roles-assembling":  {final: outcomes{"blocker": ranOnce, "short": "SUCCEEDED, 2", "first": "SUCCEEDED, 3", "second": "SUCCEEDED, 3"}},
	"521ce1e/roles-giving-back": {final: outcomes{"blocker": ranOnce, "starved": "SUCCEEDED, 3"}},
	"521ce1e/roles-gave-back":   {final: outcomes{"blocker": ranOnce, "starved": "SUCCEEDED, 3"}},
	"521ce1e/roles-running":     {final: outcomes{"partial": "SUCCEEDED, 2", "mixed": "SUCCEEDED, 3", "own": "SUCCEEDED, 3"}},
	"521ce1e/cluster-creating":  {final: outcomes{"created": "SUCCEEDED, 3", "uncreated": "SUCCEEDED, 3"}},
	"521ce1e/cluster-owed":      {final: outcomes{"deleted": "SUCCEEDED, 3", "undeleted": "SUCCEEDED, 3"}},

	"521ce1e/array-opened": {final: outcomes{
		"indexed": arraySucceeded, "indexed#3": ranOnce, "indexed#10": ranOnce, "indexed#11": ranOnce, "indexed#40": ranOnce,
		"unwritten": arraySucceeded,
	}.withMembers("unwritten", 4)},
	"521ce1e/array-windows": {final: outcomes{"wide": arraySucceeded}.withMembers("wide", 510)},
	"521ce1e/array-cancelling": {final: outcomes{
		"swept": "CANCELLED, 0", "swept#0": "CANCELLED, 1", "swept#1": "CANCELLED, 1", "swept#2": "CANCELLED, 0", "swept#3": "CANCELLED, 0",
		"unswept": "CANCELLED, 0", "unswept#0": "CANCELLED, 1", "unswept#1": "CANCELLED, 0", "unswept#2": "CANCELLED, 0",
	}},
}
