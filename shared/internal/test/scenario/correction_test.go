package scenario

import (
	"testing"
	"time"
)

const misspelt = `"retires":1`

// aheadOfCorrection plays each order in which a message can come between refusals
// of the run "a", and then sends its corrected request.
func aheadOfCorrection(t *testing.T, message, corrected string, check func(*stack)) {
	refused := job("a", misspelt)
	orders := map[string][]string{
		"after the refusal":         {refused, message},
		"before the refusal":        {message, refused},
		"between two refusals":      {refused, message, job("a", `"nope":1`)},
		"after a refusal of a plan": {job("a", `"mainContainer":"none"`), message},
	}
	for name, bodies := range orders {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			for _, body := range bodies {
				s.send(body)
				s.Pass(5 * time.Second)
			}
			s.is("a", "FAILED InvalidRequest")
			s.send(corrected)
			s.Pass(5 * time.Second)
			check(s)
		})
	}
}

func TestACancelReachesACorrectedRequest(t *testing.T) {
	aheadOfCorrection(t, cancel("a"), job("a"), func(s *stack) {
		s.is("a", "CANCELLED")
		s.isClean()
	})
}

func TestAnUpdateReachesACorrectedRequest(t *testing.T) {
	const update = `{"update":"a","priority":4,"roles":{"worker":3,"nobody":1}}`
	aheadOfCorrection(t, update, job("a", `"roles":[{"name":"leader"},{"name":"worker"}]`), func(s *stack) {
		if report := s.report("a"); report.Priority != 4 || report.Roles["worker"] != 3 {
			s.t.Errorf("it has the priority %d and the roles %v", report.Priority, report.Roles)
		}
	})
}

func TestARefusalRemembersNoLongerThanAnUnusedID(t *testing.T) {
	s := newStack(t)
	s.send(cancel("a"), reprioritise("a", 4))
	s.Pass(10 * time.Minute)
	s.send(job("a", misspelt))
	s.Pass(6 * time.Minute)
	s.send(job("a"))
	s.Pass(5 * time.Second)
	if got := s.is("a", "WAITING NoCapacity").Priority; got != 0 {
		t.Errorf("priority %d", got)
	}
}
