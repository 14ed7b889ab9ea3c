package request

// Parsed holds a request for the callers that have yet to use ParseRequest.
type Parsed struct{ Request *Request }

// Parse gives way to ParseMessage and ParseRequest.
func Parse(body []byte) (Parsed, error) {
	message, err := ParseMessage(body)
	req, _ := message.(*Request)
	return Parsed{Request: req}, err
}

// Reopen gives way to ReopenRequest.
func Reopen(body []byte) (Parsed, error) {
	req, err := ReopenRequest(body)
	return Parsed{Request: req}, err
}
