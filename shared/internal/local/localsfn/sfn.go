// Package localsfn is the callback half of the embedded AWS's Step Functions.
package localsfn

import (
	"encoding/json"
	"math/rand/v2"
	"unicode/utf8"

	"ecsq/shared/internal/local/wire"
)

const (
	maxError  = 256
	maxCause  = 32768
	maxOutput = 262144
)

// Answer is how a task token was answered.
type Answer struct {
	Succeeded    bool
	Output       string
	Error, Cause string
}

// Service holds the task tokens that it has issued.
type Service struct {
	random  *rand.Rand
	answers map[string]*Answer // nil while a token is open
}

// New returns a service that knows no token.
func New(random *rand.Rand) *Service {
	return &Service{random: random, answers: map[string]*Answer{}}
}

// NewToken issues a token, as a state that waits for a callback does.
func (s *Service) NewToken() string {
	token := "token-" + wire.UUID(s.random)
	s.answers[token] = nil
	return token
}

// Answer returns a token's answer, if it has one.
func (s *Service) Answer(token string) (Answer, bool) {
	if answer := s.answers[token]; answer != nil {
		return *answer, true
	}
	return Answer{}, false
}

// Operations returns the API.
func (s *Service) Operations() wire.Operations {
	return wire.Operations{"SendTaskSuccess": wire.Handle(s.sendTaskSuccess), "SendTaskFailure": wire.Handle(s.sendTaskFailure)}
}

func (s *Service) sendTaskSuccess(in struct{ TaskToken, Output string }) (struct{}, error) {
	if len(in.Output) > maxOutput {
		return struct{}{}, tooLong("output", maxOutput)
	}
	if !json.Valid([]byte(in.Output)) {
		return struct{}{}, wire.Errorf("InvalidOutput", "Invalid Output: the output is not JSON")
	}
	return struct{}{}, s.settle(in.TaskToken, Answer{Succeeded: true, Output: in.Output})
}

func (s *Service) sendTaskFailure(in struct{ TaskToken, Error, Cause string }) (struct{}, error) {
	if utf8.RuneCountInString(in.Error) > maxError {
		return struct{}{}, tooLong("error", maxError)
	}
	if utf8.RuneCountInString(in.Cause) > maxCause {
		return struct{}{}, tooLong("cause", maxCause)
	}
	return struct{}{}, s.settle(in.TaskToken, Answer{Error: in.Error, Cause: in.Cause})
}

func (s *Service) settle(token string, answer Answer) error {
	earlier, issued := s.answers[token]
	if !issued {
		return wire.Errorf("InvalidToken", "Invalid Token: 'Invalid token'")
	}
	if earlier != nil {
		return wire.Errorf("TaskTimedOut", "Task Timed Out: 'Provided task does not exist anymore'")
	}
	s.answers[token] = &answer
	return nil
}

func tooLong(field string, limit int) error {
	return wire.Errorf("ValidationException", "Value at '%s' failed to satisfy constraint: Member must have length less than or equal to %d", field, limit)
}
