package localecs

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"ecsq/shared/internal/local/wire"
)

const (
	maxConstraints      = 10
	maxExpressionLength = 2000

	memberOf         = "memberOf"
	distinctInstance = "distinctInstance"
	ec2InstanceID    = "ec2InstanceId"
	attributePrefix  = "attribute:"
)

type constraint struct {
	Type       string `json:"type"`
	Expression string `json:"expression,omitempty"`
}

// A predicate is an expression of the cluster query language.
type predicate func(*instance) bool

// constraints are those of a request and its definition, ready to apply.
type constraints struct {
	memberOf                []predicate
	distinct, namesInstance bool
}

func parseConstraints(list []constraint) (constraints, error) {
	var parsed constraints
	if len(list) > maxConstraints {
		return parsed, invalidParameter("A task can have at most %d placement constraints, including its definition's.", maxConstraints)
	}
	for _, c := range list {
		switch {
		case c == constraint{Type: distinctInstance}:
			parsed.distinct = true
		case c.Type != memberOf || c.Expression == "":
			return parsed, invalidParameter("A placement constraint is memberOf with an expression, or distinctInstance without one.")
		case utf8.RuneCountInString(c.Expression) > maxExpressionLength:
			return parsed, invalidParameter("A placement constraint's expression can have at most %d characters.", maxExpressionLength)
		default:
			p := queryParser{tokens: queryToken.FindAllString(c.Expression, -1)}
			parsed.memberOf = append(parsed.memberOf, p.anyOf())
			parsed.namesInstance = parsed.namesInstance || p.namesInstance
			if p.failed || len(p.tokens) > 0 {
				return parsed, wire.Unsupported("the placement expression %q", c.Expression)
			}
		}
	}
	return parsed, nil
}

// queryToken takes a whole [list] as one token.
var queryToken = regexp.MustCompile(`\[[^\]]*\]|'[^']*'|==|!=|=~|[^\s()=!]+|\S`)

type queryParser struct {
	tokens                []string
	failed, namesInstance bool
}

func (p *queryParser) require(condition bool) { p.failed = p.failed || !condition }

func (p *queryParser) next() (token string) {
	if p.require(len(p.tokens) > 0); !p.failed {
		token, p.tokens = p.tokens[0], p.tokens[1:]
	}
	return token
}

func (p *queryParser) accept(spellings ...string) bool {
	return len(p.tokens) > 0 && slices.Contains(spellings, p.tokens[0]) && p.next() != ""
}

func (p *queryParser) anyOf() predicate {
	first := p.allOf()
	if !p.accept("or", "||") {
		return first
	}
	rest := p.anyOf()
	return func(host *instance) bool { return first(host) || rest(host) }
}

func (p *queryParser) allOf() predicate {
	first := p.term()
	if !p.accept("and", "&&") {
		return first
	}
	rest := p.allOf()
	return func(host *instance) bool { return first(host) && rest(host) }
}

// term is a comparison or an expression in parentheses. AWS does not say what
// != and not_in make of an absent attribute; here no comparison holds for one.
func (p *queryParser) term() predicate {
	if p.accept("(") {
		inner := p.anyOf()
		p.require(p.accept(")"))
		return inner
	}
	subject, operator := p.next(), p.next()
	if subject == ec2InstanceID {
		p.namesInstance = true
		p.require(operator != "=~" && operator != "exists")
	} else {
		p.require(strings.HasPrefix(subject, attributePrefix))
	}
	holds := p.comparison(operator)
	return func(host *instance) bool {
		value, present := host.field(subject)
		return present && holds(value)
	}
}

func (p *queryParser) comparison(operator string) func(value string) bool {
	unquote := func(text string) string { return strings.Trim(text, "' ") }
	switch operator {
	case "exists":
		return func(string) bool { return true }
	case "==", "!=":
		argument := unquote(p.next())
		p.require(!strings.ContainsAny(argument, "[()"))
		return func(value string) bool { return (value == argument) == (operator == "==") }
	case "in", "not_in":
		list, members := p.next(), map[string]bool{}
		p.require(strings.HasPrefix(list, "[") && strings.HasSuffix(list, "]"))
		for member := range strings.SplitSeq(strings.Trim(list, "[]"), ",") {
			p.require(unquote(member) != "")
			members[unquote(member)] = true
		}
		return func(value string) bool { return members[value] == (operator == "in") }
	case "=~":
		if pattern, err := regexp.Compile("^(?:" + unquote(p.next()) + ")$"); err == nil {
			return pattern.MatchString
		}
	}
	p.failed = true
	return nil
}

// field returns what a constraint or a strategy reads of an instance.
func (host *instance) field(subject string) (value string, present bool) {
	if name, isAttribute := strings.CutPrefix(subject, attributePrefix); isAttribute {
		value, present = host.Attributes[name]
		return value, present
	}
	return host.ec2ID, true
}
