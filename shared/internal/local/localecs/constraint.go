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
			holds := p.anyOf()
			if p.failed || len(p.tokens) > 0 {
				return parsed, wire.Unsupported("the placement expression %q", c.Expression)
			}
			parsed.memberOf = append(parsed.memberOf, holds)
			if p.namesInstance {
				parsed.namesInstance = true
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

// require fails the parse unless a condition holds.
func (p *queryParser) require(condition bool) {
	if !condition {
		p.failed = true
	}
}

// next takes a token. After a failure there are none.
func (p *queryParser) next() string {
	p.require(len(p.tokens) > 0)
	if p.failed {
		return ""
	}
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	return token
}

// at reports whether one of these tokens comes next.
func (p *queryParser) at(spellings ...string) bool {
	return !p.failed && len(p.tokens) > 0 && slices.Contains(spellings, p.tokens[0])
}

func (p *queryParser) anyOf() predicate {
	first := p.allOf()
	if !p.at("or", "||") {
		return first
	}
	p.next()
	rest := p.anyOf()
	return func(host *instance) bool { return first(host) || rest(host) }
}

func (p *queryParser) allOf() predicate {
	first := p.term()
	if !p.at("and", "&&") {
		return first
	}
	p.next()
	rest := p.allOf()
	return func(host *instance) bool { return first(host) && rest(host) }
}

// term is a comparison or an expression in parentheses. AWS does not say what
// != and not_in make of an absent attribute; here no comparison holds for one.
func (p *queryParser) term() predicate {
	if p.at("(") {
		p.next()
		inner := p.anyOf()
		closing := p.next()
		p.require(closing == ")")
		return inner
	}
	subject := p.next()
	operator := p.next()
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

// A valueTest is an operator with its argument.
type valueTest func(value string) bool

func (p *queryParser) comparison(operator string) valueTest {
	switch operator {
	case "exists":
		return func(string) bool { return true }
	case "==":
		return p.equals()
	case "!=":
		return negate(p.equals())
	case "in":
		return p.inList()
	case "not_in":
		return negate(p.inList())
	case "=~":
		return p.matches()
	}
	p.failed = true
	return nil
}

func (p *queryParser) equals() valueTest {
	argument := unquote(p.next())
	p.require(!strings.ContainsAny(argument, "[()"))
	return func(value string) bool { return value == argument }
}

func (p *queryParser) inList() valueTest {
	list := p.next()
	p.require(strings.HasPrefix(list, "[") && strings.HasSuffix(list, "]"))
	members := map[string]bool{}
	for member := range strings.SplitSeq(strings.Trim(list, "[]"), ",") {
		p.require(unquote(member) != "")
		members[unquote(member)] = true
	}
	return func(value string) bool { return members[value] }
}

func (p *queryParser) matches() valueTest {
	argument := unquote(p.next())
	pattern, err := regexp.Compile("^(?:" + argument + ")$")
	if err != nil {
		p.failed = true
		return nil
	}
	return pattern.MatchString
}

func negate(test valueTest) valueTest {
	return func(value string) bool { return !test(value) }
}

func unquote(text string) string { return strings.Trim(text, "' ") }

// field returns what a constraint or a strategy reads of an instance.
func (host *instance) field(subject string) (value string, present bool) {
	if name, isAttribute := strings.CutPrefix(subject, attributePrefix); isAttribute {
		value, present = host.Attributes[name]
		return value, present
	}
	return host.ec2ID, true
}
