// Package request turns a queue message into a checked, normalised request.
//
// A body is read into a tree (tree.go), taken out of its envelope
// (envelope.go), normalised against a model drawn from the ECS SDK's types
// (model.go, normalise.go), and then checked as a whole (assemble.go, task.go).
// Nothing here needs an AWS account.
package request

import (
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"time"
)

// The limits of a request.
const (
	MaxBodyBytes = 256 << 10
	MaxDepth     = 32
	MaxIDLength  = 256
	MaxCount     = 100_000
	MaxTags      = 47
	MaxRoles     = 20
	MaxRoleTasks = 100
	MaxFallbacks = 4
)

// The values of keys that a request leaves out.
const (
	DefaultMaxWait       = 24 * time.Hour
	DefaultLaunchTimeout = 15 * time.Minute
	DefaultStartRetries  = 3
	DefaultCPU           = 256
)

// Message is what a queue message asks for: to cancel a run, or to start one.
type Message struct {
	Cancel  string
	Request *Request
}

// Request is a valid request with its defaults filled in. Only Parse makes one.
type Request struct {
	// ID is the id, else the clientToken, else the envelope's id, else empty.
	ID        string
	TaskToken string

	Name      string
	StartedBy string
	RetryOf   string
	Tags      map[string]string
	Priority  int
	// Share is empty if the request names none, or the default one.
	Share string
	Limit *Limit

	// Count is the number of an array's members, and 0 for any other run.
	Count int
	// Indexes, if set, are the array's Count indexes, in rising order.
	Indexes []int

	MaxWait       time.Duration
	LaunchTimeout time.Duration
	Timeout       time.Duration
	StartRetries  int
	Retries       int
	// RetryOn holds reasons and decimal exit codes.
	RetryOn []string

	// MultiRole is false for a plain request, which has one nameless role.
	MultiRole bool
	Roles     []Role
	// FallbackAfter[i] is the wait after which every role uses Options[i+1].
	FallbackAfter []time.Duration

	normal    object
	canonical []byte
}

// Limit bounds how many runs with one key hold a slot at once.
type Limit struct {
	Key string
	Max int
}

// Role is a group of identical tasks.
type Role struct {
	Name       string
	Count, Min int
	// Options holds the task as requested, then as each fallback changes it.
	Options []Task
}

// Parse reads a message body. Its error is always a *Refusal.
func Parse(body []byte) (Message, error) {
	var p parser
	root, envelopeID := p.open(body)
	var message Message
	switch {
	case p.failed():
	case isCancel(root):
		message.Cancel = p.cancel(root)
	case root.member("containerdefinitions").given() && !root.member("taskdefinition").given():
		p.add("", `this is a task definition, not a request; put it in "taskDefinition": {"taskDefinition": {...}}`)
	default:
		normal, _ := p.normalise(root, model().request, "").(object)
		message.Request = p.assemble(normal, envelopeID)
	}
	if p.failed() {
		refusal := p.refusal()
		refusal.ID, refusal.TaskToken = salvage(root, envelopeID)
		return Message{}, refusal
	}
	return message, nil
}

// isCancel takes an empty "cancel" beside other keys for an unused field.
func isCancel(root *node) bool {
	id := root.member("cancel")
	return id.given() || (id != nil && len(root.members) == 1)
}

func (p *parser) cancel(root *node) string {
	if !root.member("cancel").given() {
		p.add("cancel", "must be the id of a run")
	}
	for _, m := range root.members {
		if key := fold(m.key); key != "cancel" && key != "$schema" && m.value.given() {
			p.add(childPath("", m.key), `a message with "cancel" takes no other key`)
		}
	}
	if root.occurrences("cancel") > 1 {
		p.add("cancel", "duplicate key")
	}
	id, _ := p.normalise(root.member("cancel"), runReference, "cancel").(string)
	return id
}

// Canonical returns the normalised request, without its id and task token, as
// compact JSON with sorted keys. Two requests mean the same if these are equal.
func (r *Request) Canonical() []byte { return r.canonical }

// JSON returns Canonical with the id and task token: the body to send.
func (r *Request) JSON() []byte {
	whole := maps.Clone(r.normal)
	if r.ID != "" {
		whole["id"] = r.ID
	}
	if r.TaskToken != "" {
		whole["taskToken"] = r.TaskToken
	}
	return encode(whole)
}

// Fingerprint returns a hash of Canonical. It is stored and compared across
// releases, so a change to the canonical form of any request is a breaking one.
func (r *Request) Fingerprint() string {
	sum := sha256.Sum256(r.canonical)
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}
