package request

import "cmp"

// maxEnvelopes allows for an event that reached the queue through a topic.
const maxEnvelopes = 3

// open reads a body and takes it out of its SNS and EventBridge envelopes. It
// returns the innermost envelope's id, which is the one that redeliveries share.
func (p *parser) open(body []byte) (root *node, envelopeID string) {
	root, err := readTree(body)
	for range maxEnvelopes {
		content, id := unwrap(root)
		if content == nil {
			break
		}
		if id.given() && id.scalar() && checkID(id.text) == nil {
			envelopeID = id.text
		}
		root = content
		if content.kind == stringNode {
			inner, innerErr := readTree([]byte(content.text))
			root = inner
			err = cmp.Or(err, innerErr)
		}
	}
	switch {
	case err != nil:
		p.add("", "%v", err)
	case root.kind == arrayNode:
		p.add("", "the body must be a JSON object, not a list; send one request a message")
	case root.kind == stringNode:
		p.add("", "the body must be a JSON object, not text; was it encoded twice?")
	case root.kind != objectNode:
		p.add("", "the body must be a JSON object")
	}
	return root, envelopeID
}

// unwrap returns an envelope's content and id, or nil for anything else.
func unwrap(n *node) (content, id *node) {
	if kind := n.member("type"); kind != nil && kind.text == "Notification" {
		return n.member("message"), n.member("messageid")
	}
	if n.member("detailtype") != nil {
		return n.member("detail"), n.member("id")
	}
	return nil, nil
}

// salvage finds the id and task token of a message that is being refused.
func salvage(root *node, envelopeID string) (id, taskToken string) {
	valid := func(key string, check func(string) error) string {
		value := root.member(key)
		readable := value.given() && value.scalar() && root.occurrences(key) == 1
		if !readable || check(value.text) != nil {
			return ""
		}
		return value.text
	}
	id = envelopeID
	for _, key := range []string{"clienttoken", "id"} {
		if root.member(key).given() {
			id = valid(key, checkID)
		}
	}
	return id, valid("tasktoken", checkTaskToken)
}
