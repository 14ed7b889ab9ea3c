package ecsapi

import (
	"encoding/json"
	"fmt"
	"time"

	"ecsq/shared/internal/core/run"
)

// InstanceState is the detail of an "ECS Container Instance State Change" event.
type InstanceState struct {
	ARN            string    `json:"containerInstanceArn"`
	ClusterARN     string    `json:"clusterArn"`
	Status         string    `json:"status"`
	AgentConnected bool      `json:"agentConnected"`
	RegisteredAt   time.Time `json:"registeredAt"`
	Remaining      []struct {
		Name   string   `json:"name"`
		Amount int      `json:"integerValue"`
		Set    []string `json:"stringSetValue"`
	} `json:"remainingResources"`
}

// ParseInstanceEvent reads the detail of a container instance event.
func ParseInstanceEvent(detail []byte) (InstanceState, error) {
	var state InstanceState
	if err := json.Unmarshal(detail, &state); err != nil {
		return InstanceState{}, fmt.Errorf("reading an instance event: %w", err)
	}
	return state, nil
}

// Cluster returns the name of the instance's cluster.
func (i *InstanceState) Cluster() string { return lastPart(i.ClusterARN) }

// Newcomer reports whether the instance is usable and has only just joined.
// The same event also comes with every start and stop of a task.
func (i *InstanceState) Newcomer(now time.Time) bool {
	const young = 2 * time.Minute
	return i.Status == "ACTIVE" && i.AgentConnected && (i.RegisteredAt.IsZero() || now.Sub(i.RegisteredAt) < young)
}

// Room returns what the instance has free.
func (i *InstanceState) Room() run.Size {
	var room run.Size
	for _, resource := range i.Remaining {
		switch resource.Name {
		case "CPU":
			room.CPU = resource.Amount
		case "MEMORY":
			room.Memory = resource.Amount
		case "GPU":
			room.GPU = max(resource.Amount, len(resource.Set))
		}
	}
	return room
}
