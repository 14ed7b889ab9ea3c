package upgrade_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/sandbox"
)

func resourcesOf(release string) string { return release + "/resources" }

// resources are a template's, by logical id. Only the table and the queues have their properties recorded.
type resources map[string]struct {
	Type       string
	Properties properties
}

// properties are those that CloudFormation cannot change in place, or not freely.
type properties struct {
	TableName, QueueName   string
	FifoQueue              bool
	AttributeDefinitions   []struct{ AttributeName, AttributeType string }
	KeySchema              []key
	LocalSecondaryIndexes  []index
	GlobalSecondaryIndexes []index
}

type key struct{ AttributeName, KeyType string }

type index struct {
	IndexName  string
	KeySchema  []key
	Projection struct {
		ProjectionType   string
		NonKeyAttributes []string
	}
}

func TestTheTemplateUpdatesInOneDeploy(t *testing.T) {
	box, err := sandbox.New(localaws.Options{}, nil)
	must(t, err)
	defer box.Close()
	for release := range states {
		released := read[resources](t, resourcesOf(release))
		today := map[string]any{}
		for _, resource := range released {
			for _, id := range box.Stack.IDs(resource.Type) {
				today[id] = map[string]any{"Type": resource.Type, "Properties": box.Stack.Properties(id)}
			}
		}
		equal(t, "obstacles from "+release, obstacles(released, decode[resources](t, encode(t, today))), nil)
	}
}

func TestObstaclesAreFound(t *testing.T) {
	released := resourcesOf("87aed0d")
	for _, c := range []struct {
		old, new string
		want     []string
	}{
		{`"WakeQueue"`, `"Wakes"`, []string{"WakeQueue is gone"}},
		{`"FaultsAlarm"`, `"Faults"`, []string{"FaultsAlarm is gone"}},
		{`"sk"`, `"sort"`, []string{"Table would be replaced"}},
		{`"N"`, `"S"`, []string{"attribute dueAt changes its type", "attribute submittedAt changes its type"}},
		{`"census"`, `"census", "share"`, []string{"index due changes"}},
		{`"place"`, `"rank"`, []string{"index line changes"}},
		{`"IndexName": "line"`, `"IndexName": "queue"`, []string{"2 indexes are added or removed"}},
		{`"GlobalSecondaryIndexes": [`, `"GlobalSecondaryIndexes": [{"IndexName": "share"},`, nil},
	} {
		equal(t, c.old+" as "+c.new, obstacles(read[resources](t, released), read[resources](t, released, c.old, c.new)), c.want)
	}
}

// obstacles returns what would make an update fail, or lose records or messages.
func obstacles(before, after resources) (found []string) {
	for _, id := range slices.Sorted(maps.Keys(before)) {
		was, is := before[id].Properties, after[id].Properties
		switch {
		case after[id].Type != before[id].Type:
			found = append(found, id+" is gone")
		case !cmp.Equal(was.fixed(), is.fixed()):
			found = append(found, id+" would be replaced")
		default:
			found = append(found, indexObstacles(was, is)...)
		}
	}
	return found
}

// fixed returns the properties whose change replaces the resource.
func (p properties) fixed() properties {
	p.AttributeDefinitions, p.GlobalSecondaryIndexes = nil, nil
	return p
}

func indexObstacles(was, is properties) (found []string) {
	for _, old := range was.AttributeDefinitions {
		for _, now := range is.AttributeDefinitions {
			if now.AttributeName == old.AttributeName && now != old {
				found = append(found, "attribute "+old.AttributeName+" changes its type")
			}
		}
	}
	differing := len(was.GlobalSecondaryIndexes) + len(is.GlobalSecondaryIndexes)
	for _, old := range was.GlobalSecondaryIndexes {
		at := slices.IndexFunc(is.GlobalSecondaryIndexes, func(i index) bool { return i.IndexName == old.IndexName })
		if at < 0 {
			continue
		}
		if differing -= 2; !cmp.Equal(old, is.GlobalSecondaryIndexes[at]) {
			found = append(found, "index "+old.IndexName+" changes")
		}
	}
	if differing > 1 {
		found = append(found, fmt.Sprintf("%d indexes are added or removed", differing))
	}
	return found
}
