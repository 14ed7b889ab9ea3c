package request

import (
	"fmt"
	"strings"
	"testing"
)

func TestMemorySteps(t *testing.T) {
	inline := func(task, containers string) string {
		return `"mainContainer": "a", "taskDefinition": {` + task + `"containerDefinitions": [{"name": "a", "image": "a"` + containers + `}]}`
	}
	const windows = `"cpu": 2048, "memory": 8192, "runtimePlatform": {"operatingSystemFamily": "WINDOWS_SERVER_2022_CORE"}, `
	// A step is CPU/memory as ECS reserves them, then the main container's hard and soft limit.
	for name, c := range map[string]struct {
		fields  string
		fargate bool
		want    string
	}{
		"no bound":                 {`"image": "a"`, false, ""},
		"up to the bound":          {`"image": "a", "memory": 1000, "maxMemory": 5000`, false, "256/1000 256/2000 256/4000 256/5000"},
		"at the bound":             {`"image": "a", "memory": 512, "maxMemory": 512`, false, "256/512"},
		"Fargate adds CPU":         {`"image": "a", "maxMemory": "8 GB"`, true, "256/512 256/1024 256/2048 512/4096 1024/8192"},
		"Fargate rounds up":        {`"image": "a", "cpu": 4096, "memory": "17 GB", "maxMemory": 70000`, true, "4096/17408 8192/36864 16384/73728"},
		"Fargate's largest":        {`"image": "a", "cpu": 16384, "memory": "96 GB", "maxMemory": "999 GB"`, true, "16384/98304 32768/249856"},
		"the largest for Windows":  {inline(windows, "") + `, "maxMemory": "64 GB"`, true, "2048/8192 2048/16384 4096/30720"},
		"a container follows":      {inline(`"memory": 1000, `, `, "memory": 800}, {"name": "b", "image": "b", "memory": 200`) + `, "maxMemory": 3000`, false, "0/1000 0/2000:1600:0 0/3000:2400:0"},
		"only containers' limits":  {inline("", `, "memory": 400, "memoryReservation": 100}, {"name": "b", "image": "b", "memory": 50`) + `, "maxMemory": 1000`, false, "0/150 0/250:800:200 0/300:1000:250"},
		"an overridden limit":      {inline("", `, "memory": 100`) + `, "overrides": {"containerOverrides": [{"name": "a", "memory": 300}]}, "maxMemory": 600`, false, "0/300 0/600:600:0"},
		"a role that starts above": {`"image": "a", "maxMemory": 1024, "roles": [{"name": "l", "memory": 2048}]`, false, "256/2048"},
	} {
		task := mustParse(t, "{"+c.fields+"}").Roles[0].Options[0]
		var got []string
		for _, step := range task.Bind(task.OwnDefinition(), c.fargate, new(Problems)).MemorySteps {
			text := fmt.Sprintf("%d/%d", step.Size.CPU, step.Size.Memory)
			for _, container := range step.Containers {
				text += fmt.Sprintf(":%d:%d", container.Memory, container.Reservation)
			}
			got = append(got, text)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestMaxMemoryIsAtLeastMemory(t *testing.T) {
	if got := refuse(t, `{"image": "a", "memory": "2 GB", "maxMemory": 16}`).Error(); !strings.Contains(got, "maxMemory: must be at least memory, which is 2048 MiB") {
		t.Error(got)
	}
	r := mustParse(t, `{"image": "a", "maxMemory": 2048}`)
	for memory, want := range map[int]int{1024: 2048, 4096: 0} {
		if changed, err := r.With(Fields{"memory": memory}); err != nil || changed.Roles[0].Options[0].MaxMemory != want {
			t.Errorf("with %d MiB: got %+v, %v", memory, changed, err)
		}
	}
}
