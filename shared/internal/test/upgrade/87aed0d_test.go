package upgrade_test

// The runs of the recorded stand-ins, whose ids follow from their client tokens.
const (
	closedStandIn   = "ecsqdcf6cc71bc5f69dd9b77374264a6"
	runningStandIn  = "ecsq9542d835dc6838ed1afea9e6d45d"
	waitingStandIn  = "ecsq0ed155246279c8dfc3beab56bddb"
	leasedStandIn   = "ecsq703582e814a77af63c879ed04b72"
	stoppingStandIn = "ecsq8ee4a5616190b2884c4b1d178e58"
	inFlightStandIn = "ecsq619b9647db2ca8a6f103bca0640a"
)

var of87aed0d = map[string]expectation{
	"87aed0d/stand-ins": {
		final: outcomes{
			closedStandIn: ranOnce, runningStandIn: ranOnce, waitingStandIn: ranOnce,
			leasedStandIn: "CANCELLED, 1", stoppingStandIn: "CANCELLED, 1",
		},
		byMessage: outcomes{inFlightStandIn: ranOnce},
	},
	"87aed0d/leases": {
		final: outcomes{
			"lapsed": "CANCELLED, 1", "kept": ranOnce, "saved": "CANCELLED, 1",
			"running": "CANCELLED, 1", "waiting": "CANCELLED, 0", "blocked": "CANCELLED, 0",
			"array": "CANCELLED, 0", "array#0": "CANCELLED, 1", "array#1": "CANCELLED, 1", "array#2": "CANCELLED, 0",
		},
		byMessage: outcomes{"saved": ranOnce},
	},
	"87aed0d/dependents": {
		held: outcomes{"second": "WAITING Dependency, 0", "check#0": "WAITING Dependency, 0", "orphan": "WAITING Dependency, 0"},
		final: outcomes{
			"met": ranOnce, "first": ranOnce, "second": ranOnce, "third": ranOnce, "unneeded": "CANCELLED, 0",
			"failed": "FAILED ExitCode, 1", "doomed": "FAILED DependencyFailed, 0",
			"never-sent": "none, 0", "orphan": "FAILED DependencyFailed, 0",
			"untold": ranOnce, "unaware": ranOnce, "convert": arraySucceeded, "check": arraySucceeded,
		}.withMembers("convert", 2).withMembers("check", 2),
		order: []string{"first", "second", "third"},
	},
	"87aed0d/items": {
		final:     outcomes{"files": arraySucceeded, "unopened": arraySucceeded}.withMembers("files", 3).withMembers("unopened", 2),
		byMessage: outcomes{"paged": arraySucceeded}.withMembers("paged", 3),
	},
	"87aed0d/shares": {
		held: outcomes{"capped": "WAITING Limit, 0", "paused": "WAITING Paused, 0"},
		final: outcomes{
			"counted": ranOnce, "capped": ranOnce, "paused": ranOnce, "ml": arraySucceeded, "web": arraySucceeded,
		}.withMembers("ml", 3).withMembers("web", 3),
	},
	"87aed0d/changed": {
		final: outcomes{
			"raised": "SUCCEEDED, 2", "original": "FAILED ExitCode, 1", "again": ranOnce, "ahead": ranOnce, "promoted": ranOnce,
			"resized": "SUCCEEDED, 3", "refused": "FAILED InvalidRequest, 0", "overtaken": "none, 0",
		},
		order: []string{"promoted", "ahead"},
	},
	"87aed0d/messages": {
		final:     outcomes{"leaving": ranOnce, "behind": ranOnce, "resized": "SUCCEEDED, 2", "running": ranOnce},
		byMessage: outcomes{"resized": "SUCCEEDED, 3", "running": "CANCELLED, 1", "new": ranOnce},
	},

	// A slot is free, and the small run must not get it.
	"87aed0d/hold": {
		held:  outcomes{"large": "WAITING NoCapacity, 0", "small": "WAITING NoCapacity, 0"},
		final: outcomes{"short": ranOnce, "long": ranOnce, "large": ranOnce, "small": ranOnce},
		order: []string{"large", "small"},
	},
	"87aed0d/roles-assembling": {
		held:  outcomes{"half": "STARTING, 3"},
		final: outcomes{"blocker": ranOnce, "half": "SUCCEEDED, 5", "next": "SUCCEEDED, 2"},
	},
	"87aed0d/window-wide":   {final: outcomes{"blocker": ranOnce, "wide": arraySucceeded}.withMembers("wide", 7)},
	"87aed0d/window-narrow": {final: outcomes{"blocker": ranOnce, "narrowed": arraySucceeded}.withMembers("narrowed", 4)},
}

var statesOf87aed0d = map[string][]string{
	"an open stand-in":         {`^item .*"standin#open#`, `"tags":{"team"`},
	"a closed stand-in":        {`^item .*"standin#stopped#`, `"closedAt"`},
	"a stand-in told to stop":  {`^item .*"standin#open#`, `"stopReason"`},
	"a stand-in with a lease":  {`^item .*"standin#open#`, `"lease":`},
	"a stand-in's request":     {`^Queue .*` + inFlightStandIn},
	"running under a lease":    {is("RUNNING", ""), `"lease":{`, `!"member"`, `!"array":`},
	"waiting under a lease":    {is("WAITING", "NoCapacity"), `"lease":{`},
	"blocked under a lease":    {is("WAITING", "Dependency"), `"lease":{`},
	"an array under a lease":   {live, `"array":{`, `"lease":{`},
	"cancelled for its lease":  {is("CANCELLED", ""), `was not renewed`},
	"a lease's key":            {`^item .*"lease#`, `"renewedAt"`},
	"a heartbeat":              {`^item .*"heartbeat"`, `"steadySince"`},
	"blocked":                  {is("WAITING", "Dependency"), `"unmet"`},
	"a blocked member":         {is("WAITING", "Dependency"), `"member":`},
	"a blocked array":          {is("WAITING", "Dependency"), `"array":{}`, `"unmet"`},
	"watched":                  {live, `"status"`, `"watchedAt"`},
	"a watched id with no run": {`"watchedAt"`, `!"status"`},
	"owing its dependents":     {is("SUCCEEDED", ""), `"notice"`},
	"DependencyFailed":         {is("FAILED", "DependencyFailed")},
	"a dependent of a run":     {`^item .*"dependents#`, `"run#ended#`},
	"a dependent of a member":  {`^item .*"dependents#`, `"member#`},
	"a page of items":          {`^item .*"items#`},
	"a member with an item":    {`"member":{[^}]*"item":`},
	"shares":                   {`^item .*"shares"`, `"maxRunning":1`, `"weight":3`},
	"a share's pause":          {`^item .*"spans"`, `"share":`},
	"a share's semaphore":      {`^item .*"gate#share:`},
	"counted in its share":     {live, `"counted":`},
	"at its share's cap":       {is("WAITING", "Limit"), `"share":"bio"`},
	"past use by share":        {`^item .*"pool#`, `"usage":{"ml"`},
	"with a new priority":      {is("WAITING", ""), `"updates":{"priority"`},
	"resized":                  {live, `"addedSlots"`},
	"an early update":          {`"updates"`, `!"status"`},
	"with more memory":         {live, `"raises":1`},
	"with memory to come":      {live, `"memorySteps"`, `!"raises"`},
	"retried":                  {`"retriedBy"`},

	"a hold":                      {`^item .*"pool#`, `"hold":{`, `"idle":`},
	"half assembled":              {is("STARTING", ""), `"holds":\["assembly"\]`, `"running".*"running".*"running"[^]]*,{},{}\]`},
	"a cluster that should grow":  {`^item .*"pool#`, `"demandSince"`},
	"the last of a wide window":   {`"id":"wide#6"`, `"phase":"unplaced"`},
	"in a narrow window":          {`"id":"narrowed#`, `"phase":"unplaced"`},
	"waiting for a narrow window": {`"id":"narrowed#`, `"line":`},

	"a renewal":                    {`^Queue {"renew":`},
	"an update":                    {`^Queue {"update":`},
	"a page of items in flight":    {`^Queue {"itemPage":`},
	"a request with pages":         {`^Queue .*"itemPages":`},
	"a heartbeat in flight":        {`^Queue .*"heartbeat":true`},
	"a cancel among wakes":         {`^WakeQueue {"cancel":`},
	"a pool's wake":                {`^WakeQueue {"ecsq:wake":{"pool":`},
	"a pool's wake among requests": {`^Queue {"ecsq:wake":{"pool":`},
	"a wake for freed room":        {`^WakeQueue .*"freed":true`},
	"a wake for new controls":      {`^WakeQueue .*"controls":true`},
}
