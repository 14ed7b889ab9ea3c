package localdynamo

import (
	"regexp"
	"slices"
	"strings"

	"ecsq/shared/internal/local/wire"
)

var (
	tokenPattern   = regexp.MustCompile(`[#:]?\w+|<>|<=|>=|\S`)
	operandPattern = regexp.MustCompile(`^([#:]\w+|[A-Za-z]\w*)$`)
)

// reservedWords are those of DynamoDB's reserved words that make likely
// attribute names. An expression must reach them through a #name.
var reservedWords = strings.Fields(`ACTION ADD AND ATTRIBUTE BETWEEN BUCKET CAPACITY CLUSTER COUNT COUNTER
	CURSOR DATA DATE DELETE DURATION END ERROR FORMAT GROUP HASH IN INDEX ITEM KEY LIMIT LINES LOCK MAX MIN
	NAME NEXT NOT NUMBER OR ORDER OWNER PLAN POSITION RANGE RECORD REQUEST RESULT ROLE SEQUENCE SET SHARD
	SIZE SOURCE START STATE STATUS TIME TIMESTAMP TOKEN TOTAL TTL TYPE USER VALUE WAIT`)

var comparators = []string{"=", "<>", "<", "<=", ">", ">="}

// An operand is a :value, a #name or a bare attribute name.
type operand string

func (o operand) isValue() bool { return o[0] == ':' }

// condition is a node of a condition or key condition.
type condition struct {
	// operator is AND, OR, NOT, a comparator or a function's name.
	operator string
	operands []operand
	parts    []*condition
}

// action is one step of an update expression.
type action struct {
	verb           string // SET, ADD or REMOVE
	target, source operand
	// fallback is set for if_not_exists(source, fallback).
	fallback operand
}

// expression is a parsed expression with the placeholders that it uses.
type expression[T any] struct {
	tree         T
	placeholders []string
}

// cache parses each distinct expression once.
type cache[T any] struct {
	grammar func(*parser) T
	parsed  map[string]expression[T]
}

func newCache[T any](grammar func(*parser) T) cache[T] {
	return cache[T]{grammar: grammar, parsed: map[string]expression[T]{}}
}

// parse returns the zero expression for an absent text.
func (c cache[T]) parse(text *string) (expression[T], error) {
	if text == nil {
		return expression[T]{}, nil
	}
	if known, ok := c.parsed[*text]; ok {
		return known, nil
	}
	p := &parser{text: *text, tokens: tokenPattern.FindAllString(*text, -1)}
	tree := c.grammar(p)
	if len(p.tokens) > 0 {
		p.unexpected(p.tokens[0])
	}
	if p.err != nil {
		return expression[T]{}, p.err
	}
	c.parsed[*text] = expression[T]{tree: tree, placeholders: p.placeholders}
	return c.parsed[*text], nil
}

// parser keeps its first error and then sees no more tokens.
type parser struct {
	text         string
	tokens       []string
	placeholders []string
	err          error
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
		p.tokens = nil
	}
}

func (p *parser) unexpected(token string) {
	p.fail(wire.Unsupported("the expression %q, at %q", p.text, token))
}

func (p *parser) next() string {
	if len(p.tokens) == 0 {
		p.fail(invalid("Syntax error: the expression %q ends too soon", p.text))
		return ""
	}
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	return token
}

// at reports whether this token comes next.
func (p *parser) at(token string) bool {
	return len(p.tokens) > 0 && strings.EqualFold(p.tokens[0], token)
}

func (p *parser) expect(token string) {
	if found := p.next(); !strings.EqualFold(found, token) {
		p.unexpected(found)
	}
}

func (p *parser) operand() operand {
	token := p.next()
	switch {
	case !operandPattern.MatchString(token):
		p.unexpected(token)
	case token[0] == '#' || token[0] == ':':
		p.placeholders = append(p.placeholders, token)
	case slices.Contains(reservedWords, strings.ToUpper(token)):
		p.fail(invalid("Attribute name is a reserved keyword; reserved keyword: %s", token))
	}
	return operand(token)
}

func (p *parser) path() operand {
	path := p.operand()
	if strings.HasPrefix(string(path), ":") {
		p.fail(invalid("Syntax error: %s in %q must be an attribute name", path, p.text))
	}
	return path
}

func (p *parser) condition() *condition {
	return p.chain("OR", func() *condition { return p.chain("AND", p.term) })
}

func (p *parser) chain(operator string, part func() *condition) *condition {
	parts := []*condition{part()}
	for p.at(operator) {
		p.next()
		parts = append(parts, part())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return &condition{operator: operator, parts: parts}
}

func (p *parser) term() *condition {
	switch {
	case p.at("NOT"):
		p.next()
		return &condition{operator: "NOT", parts: []*condition{p.term()}}
	case p.at("("):
		p.next()
		inner := p.condition()
		p.expect(")")
		return inner
	case len(p.tokens) > 1 && p.tokens[1] == "(":
		return p.function()
	}
	left := p.operand()
	comparator := strings.ToUpper(p.next())
	if !slices.Contains(comparators, comparator) {
		p.unexpected(comparator)
	}
	right := p.operand()
	return &condition{operator: comparator, operands: []operand{left, right}}
}

func (p *parser) function() *condition {
	c := &condition{operator: p.next()}
	p.expect("(")
	c.operands = []operand{p.path()}
	switch c.operator {
	case "attribute_exists", "attribute_not_exists":
		p.expect(")")
	case "begins_with", "contains":
		p.expect(",")
		c.operands = append(c.operands, p.operand())
		p.expect(")")
	default:
		p.unexpected(c.operator)
	}
	return c
}

func (p *parser) update() []action {
	var actions []action
	for {
		verb := strings.ToUpper(p.next())
		if slices.ContainsFunc(actions, func(a action) bool { return a.verb == verb }) {
			p.fail(invalid("The %q section can only be used once in an update expression", verb))
		}
		actions = append(actions, p.action(verb))
		for p.at(",") {
			p.next()
			actions = append(actions, p.action(verb))
		}
		if len(p.tokens) == 0 {
			return actions
		}
	}
}

func (p *parser) action(verb string) action {
	if verb != "SET" && verb != "ADD" && verb != "REMOVE" {
		p.unexpected(verb)
	}
	a := action{verb: verb, target: p.path()}
	if verb == "SET" {
		p.expect("=")
	}
	switch {
	case verb == "SET" && p.at("if_not_exists"):
		p.next()
		p.expect("(")
		a.source = p.path()
		p.expect(",")
		a.fallback = p.operand()
		p.expect(")")
	case verb != "REMOVE":
		a.source = p.operand()
	}
	return a
}
