// Package replay is `ecsq replay`: it plays a workload through the real handlers
// on the embedded AWS, in virtual time. The benchmark plays its workloads here too.
package replay

import (
	"encoding/json"
	"time"

	"ecsq/shared/internal/local/localecs"
)

// Run is one run of a workload.
type Run struct {
	ID string
	// Arrives counts from the start of the replay. Holds is the time from the
	// task's placement to its stop.
	Arrives, Holds time.Duration
	Size           localecs.Resources
	// The rest are the request's keys, and may be zero.
	Priority int
	Share    string
	Timeout  time.Duration
}

// Fits reports whether the run fits in so much room.
func (r Run) Fits(room localecs.Resources) bool {
	return r.Size.CPU <= room.CPU && r.Size.Memory <= room.Memory && r.Size.GPU <= room.GPU
}

const (
	family    = "replay"
	container = "app"
	maxWait   = 14 * 24 * time.Hour
)

// request returns the message that asks for the run. The size is the
// container's, since a task's may not be as small as a workload's.
func (r Run) request(id, cluster string) []byte {
	type override struct {
		Name   string `json:"name"`
		CPU    int    `json:"cpu,omitzero"`
		Memory int    `json:"memory"`
	}
	body, _ := json.Marshal(struct { // text and finite numbers always encode
		ID             string                `json:"id"`
		Cluster        string                `json:"cluster"`
		TaskDefinition string                `json:"taskDefinition"`
		Overrides      map[string][]override `json:"overrides"`
		MaxWait        float64               `json:"maxWait"`
		GPU            int                   `json:"gpu,omitzero"`
		Priority       int                   `json:"priority,omitzero"`
		Share          string                `json:"share,omitzero"`
		Timeout        float64               `json:"timeout,omitzero"`
	}{
		ID: id, Cluster: cluster, TaskDefinition: family + ":1",
		Overrides: map[string][]override{"containerOverrides": {{container, r.Size.CPU, r.Size.Memory}}},
		MaxWait:   maxWait.Seconds(), GPU: r.Size.GPU, Priority: r.Priority, Share: r.Share, Timeout: r.Timeout.Seconds(),
	})
	return body
}
