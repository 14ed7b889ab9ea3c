package localecs

import (
	"cmp"
	"slices"
)

// containerOverride holds the fields of a container that RunTask can change.
type containerOverride struct {
	Name                           string
	Command                        []string
	Environment                    []nameValue
	CPU, Memory, MemoryReservation int
	ResourceRequirements           []resourceRequirement
}

// container is the part of a container definition that has an effect here.
type container struct {
	containerOverride
	Image                 string
	Essential             *bool
	EntryPoint            []string
	PortMappings          []portMapping
	FirelensConfiguration *struct{}
	LogConfiguration      struct {
		LogDriver string
		Options   map[string]string
	}
}

func (c *container) essential() bool { return c.Essential == nil || *c.Essential }

func (c *container) apply(o containerOverride) {
	if len(o.Command) > 0 {
		c.Command = o.Command
	}
	if len(o.ResourceRequirements) > 0 {
		c.ResourceRequirements = o.ResourceRequirements
	}
	c.Environment = slices.Concat(c.Environment, o.Environment)
	c.CPU = cmp.Or(o.CPU, c.CPU)
	c.Memory = cmp.Or(o.Memory, c.Memory)
	c.MemoryReservation = cmp.Or(o.MemoryReservation, c.MemoryReservation)
}

func (c *container) env() map[string]string {
	if len(c.Environment) == 0 {
		return nil
	}
	env := make(map[string]string, len(c.Environment))
	for _, variable := range c.Environment {
		env[variable.Name] = variable.Value
	}
	return env
}

func (c *container) program(taskID string) Program {
	program := Program{Args: slices.Concat(c.EntryPoint, c.Command), Env: c.env()}
	if logs := c.LogConfiguration; logs.LogDriver == "awslogs" {
		program.LogGroup = logs.Options["awslogs-group"]
		program.LogStream = taskID
		if prefix := logs.Options["awslogs-stream-prefix"]; prefix != "" {
			program.LogStream = prefix + "/" + c.Name + "/" + taskID
		}
	}
	return program
}

// reservation returns what a task takes: its own size where it has one, else
// the sum of its containers.
func reservation(size Resources, containers []container) Resources {
	var sum Resources
	for _, c := range containers {
		sum = sum.plus(Resources{CPU: c.CPU, Memory: cmp.Or(c.MemoryReservation, c.Memory)})
	}
	sum.GPU, _ = gpusOf(containers)
	return Resources{CPU: cmp.Or(size.CPU, sum.CPU), Memory: cmp.Or(size.Memory, sum.Memory), GPU: sum.GPU}
}

func indexOfContainer(containers []container, name string) int {
	return slices.IndexFunc(containers, func(c container) bool { return c.Name == name })
}

// mainContainer picks the one container that does something here. It is the
// only one that is given a run's id, or else an essential one: by preference no
// log router, and then one that the overrides name.
func mainContainer(containers []container, overrides []containerOverride) *container {
	var given []containerOverride
	for _, o := range overrides {
		if o.setsRunID() {
			given = append(given, o)
		}
	}
	if len(given) == 1 {
		return &containers[indexOfContainer(containers, given[0].Name)]
	}
	var main *container
	best := 0
	for i := range containers {
		c := &containers[i]
		rank := c.rankAsMain(overrides)
		if c.essential() && rank > best {
			main = c
			best = rank
		}
	}
	return main
}

func (o containerOverride) setsRunID() bool {
	return slices.ContainsFunc(o.Environment, func(v nameValue) bool { return v.Name == "ECSQ_RUN_ID" })
}

// rankAsMain is at least 1, and the higher the more likely the container is the main one.
func (c *container) rankAsMain(overrides []containerOverride) int {
	rank := 1
	if c.FirelensConfiguration == nil {
		rank += 2
	}
	if slices.ContainsFunc(overrides, func(o containerOverride) bool { return o.Name == c.Name }) {
		rank++
	}
	return rank
}
