package localecs_test

import (
	"testing"
	"time"
)

func TestADaemonTakesRoomOnEveryInstanceForGood(t *testing.T) {
	r := setup(t)
	r.AddInstance("default", slots(2))
	r.AddDaemon("default", "agent", oneSlot)
	r.AddInstance("default", slots(2))
	r.pass(3 * time.Hour)
	r.want(len(r.Tasks()), 2)
	for _, task := range r.Tasks() {
		r.want(task.LastStatus, "RUNNING")
		r.want(*r.describe(task).Group, "service:agent")
	}
	r.want(r.outcome(times(3, onInstances("default"))), "PENDING PENDING RESOURCE:MEMORY")
}

func TestAServiceTaskNeedsRoomAndGivesItBackWhenStopped(t *testing.T) {
	r := setup(t)
	host := r.AddInstance("default", oneSlot)
	web := r.AddServiceTask(host, "web", oneSlot)
	r.want(r.AddServiceTask(host, "web", oneSlot) == nil, true)
	r.must(r.stop(web))
	r.pass(2 * time.Second)
	r.want(r.outcome(onInstances("default")), "PENDING")
}
