package request

import (
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
)

// usesArguments matches a script that reads the words after it.
var usesArguments = regexp.MustCompile(`\$\{?[0-9@*]`)

// ShellNotes returns a note for each command of which a shell would drop words.
// named returns a definition that the request only names, or nil if that is unknown.
func (r *Request) ShellNotes(named func(name string) *ecs.RegisterTaskDefinitionInput) []Problem {
	var notes Problems
	for _, role := range r.Roles {
		for _, task := range role.Options {
			definition := task.OwnDefinition()
			if definition == nil {
				definition = named(aws.ToString(task.TaskDefinition))
			}
			task.noteShells(definition, &notes)
		}
	}
	return notes
}

func (t *Task) noteShells(definition *ecs.RegisterTaskDefinitionInput, notes *Problems) {
	note := func(key string, entryPoint, command []string) {
		if words := droppedByShell(entryPoint, command); words != "" {
			notes.Add(t.Path(key), "%s", words)
		}
	}
	if definition == nil {
		note("command", nil, t.Command)
		return
	}
	main := t.mainContainers(definition)
	for _, container := range definition.ContainerDefinitions {
		name := aws.ToString(container.Name)
		overridden := slices.Index(t.overridden(), name)
		switch {
		case t.Command != nil && slices.Contains(main, name):
			note("command", container.EntryPoint, t.Command)
		case overridden >= 0 && t.Overrides.ContainerOverrides[overridden].Command != nil:
			key := itemPath("overrides.containerOverrides", overridden) + ".command"
			note(key, container.EntryPoint, t.Overrides.ContainerOverrides[overridden].Command)
		default:
			note("taskDefinition", container.EntryPoint, container.Command)
		}
	}
}

// droppedByShell says what "sh -c" leaves unrun, or returns "". Its script is
// one word, and those that follow only become $0, $1 and so on.
func droppedByShell(entryPoint, command []string) string {
	const mostShellWords = 8 // a shell and its options
	words := slices.Concat(entryPoint, command)
	for script := 1; script < len(words)-1; script++ {
		before := words[max(script-mostShellWords, 0):script]
		if !strings.HasPrefix(words[script-1], "-") || !scriptFollows(before) {
			continue
		}
		switch {
		case len(command) == 0 || words[script] == "--" || usesArguments.MatchString(words[script]):
			return ""
		case script < len(entryPoint):
			return `the entry point's shell has a script of its own, and will ignore the command; end that script with exec "$@", and add a word for $0`
		case script == len(entryPoint):
			return `the entry point is a shell with -c, which will run only the first word of the command; give the whole line as one word, as in ["python job.py"]`
		}
		return `the shell will run only the first word after -c; give the whole line as one word, as in ["sh", "-c", "python job.py"]`
	}
	return ""
}

// beforeScript matches arguments, joined by NUL, whose next one a shell runs as code.
var beforeScript = regexp.MustCompile(`(^|\x00|/)(a|ba|da|k|z)?sh(\x00[-+][a-zA-Z-]+|\x00pipefail)*\x00-[a-zA-Z]*c[a-zA-Z]*$`)

func scriptFollows(words []string) bool { return beforeScript.MatchString(strings.Join(words, "\x00")) }

// leaveItemToShell keeps an item from becoming code. In a script it respells the
// reference as one that ecsq leaves alone and the shell expands as text.
func leaveItemToShell(overrides *types.TaskOverride, containers []types.ContainerDefinition) {
	const reference = "${" + EnvItem + "}"
	for _, container := range containers {
		at := indexOf(overrides, aws.ToString(container.Name))
		if at < 0 {
			continue
		}
		override := &overrides.ContainerOverrides[at]
		override.Command = slices.Clone(override.Command)
		for i, argument := range override.Command {
			if !strings.Contains(argument, reference) {
				continue
			}
			before := slices.Concat(container.EntryPoint, override.Command[:i])
			if scriptFollows(before) {
				override.Command[i] = strings.ReplaceAll(argument, reference, "${"+EnvItem+"-}")
				setEnvironment(override, map[string]string{EnvItem: reference}) // it may be no main container
			}
		}
	}
}
