package sched

import (
	"regexp"
	"slices"
	"strings"
)

// constraints are the simple terms of a task's memberOf expressions. All must
// hold. What is not among them is learnt from ECS's refusals.
type constraints []term

// term compares an attribute of an instance, or with none its EC2 id.
type term struct {
	attribute string
	matches   func(value string) bool
	// negated terms also hold for an instance that lacks the attribute, for all that we know.
	negated bool
}

var (
	conjunction = regexp.MustCompile(`\s+and\s+|\s*&&\s*`)
	// With any of these, a term alone says nothing about the whole expression.
	notSimple  = regexp.MustCompile(`\sor\s|\|\||[()]`)
	simpleTerm = regexp.MustCompile(`^(?:attribute:([\w./-]+)|ec2InstanceId)\s*(==|!=|=~|!~|\s(?:equals|not_equals|matches|not_matches|in|not_in|!in|exists|not_exists|!exists)\b)\s*(.*)$`)
	plainValue = regexp.MustCompile(`^[\w.:/@-]+$`)
)

// IsCapability reports whether an attribute is one of those that an Instance leaves out.
func IsCapability(attribute string) bool { return strings.Contains(attribute, "ecs.capability.") }

// Understands reports whether the scheduler can tell which instances meet a memberOf expression.
func Understands(expression string) bool {
	return len(parseConstraints([]string{expression})) == len(conjunction.Split(expression, -1))
}

func parseConstraints(expressions []string) constraints {
	var terms constraints
	for _, expression := range expressions {
		if notSimple.MatchString(expression) {
			continue
		}
		for _, text := range conjunction.Split(expression, -1) {
			if t, isSimple := parseTerm(strings.TrimSpace(text)); isSimple {
				terms = append(terms, t)
			}
		}
	}
	return terms
}

func parseTerm(text string) (term, bool) {
	parts := simpleTerm.FindStringSubmatch(text)
	if parts == nil || IsCapability(parts[1]) {
		return term{}, false
	}
	operator := strings.TrimSpace(parts[2])
	argument := parts[3]
	t := term{attribute: parts[1], negated: strings.HasPrefix(operator, "!") || strings.HasPrefix(operator, "not_")}
	switch operator {
	case "exists", "not_exists", "!exists":
		t.matches = func(string) bool { return true }
		return t, argument == ""
	case "=~", "!~", "matches", "not_matches":
		pattern, err := regexp.Compile("^(?:" + unquote(argument) + ")$")
		if err != nil {
			return term{}, false
		}
		t.matches = pattern.MatchString
		return t, true
	}
	var values []string
	for value := range strings.SplitSeq(strings.Trim(argument, "[]"), ",") {
		values = append(values, unquote(value))
	}
	t.matches = func(value string) bool { return slices.Contains(values, value) }
	// ECS gives * a meaning of its own in some values.
	return t, !slices.ContainsFunc(values, func(value string) bool { return !plainValue.MatchString(value) })
}

func unquote(text string) string { return strings.Trim(text, `'" `) }

func (c constraints) allow(instance *Instance) bool {
	for _, t := range c {
		value, present := instance.Attributes[t.attribute]
		if t.attribute == "" {
			value = instance.EC2ID
			present = true
		}
		if matches := present && t.matches(value); matches == t.negated {
			return false
		}
	}
	return true
}
